// A library with a cuInit of its own, a function or a variable, that loads the driver.
#include <dlfcn.h>

#define DRIVERS_OWN ((int (*)(unsigned))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))

#ifdef FUNCTION
int cuInit(unsigned flags) { return DRIVERS_OWN(flags); }
int start(void) { return cuInit(0); }
#else
int (*cuInit)(unsigned);
int (**table[])(unsigned) = {&cuInit};
int start(void) { return cuInit = DRIVERS_OWN, (*table[0])(0); }
#endif
