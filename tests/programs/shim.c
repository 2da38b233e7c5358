// A library with a cuInit of its own, a function or a variable, that loads the driver; and a program that loads it.
#include <dlfcn.h>

#define DRIVERS_OWN ((int (*)(unsigned))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))

#if defined FUNCTION
int cuInit(unsigned flags) { return DRIVERS_OWN(flags); }
int start(void) { return cuInit(0); }
#elif defined VARIABLE
int (*cuInit)(unsigned);
int (**table[])(unsigned) = {&cuInit};
int start(void) { return cuInit = DRIVERS_OWN, (*table[0])(0); }
#else
int main(int argc, char **argv) { return ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "start"))(); }
#endif
