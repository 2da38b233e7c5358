// A library that has a cuInit of its own, which loads the driver; and a program that loads that library.
#include <dlfcn.h>

#ifdef LIBRARY
int cuInit(unsigned flags) { return ((int (*)(unsigned))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(flags); }
int start(void) { return cuInit(0); }
#else
int main(int argc, char **argv) { return ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "start"))(); }
#endif
