// A library that keeps the driver's functions in variables of the same names, and uses them before any look-up.
#include <dlfcn.h>
#include <stdlib.h>

static int not_loaded(unsigned flags) { return 55; }

int (*cuInit)(unsigned) = not_loaded;
int (*cuCtxCreate_v2)(void **, unsigned, int);
int (*cuMemAlloc_v2)(void **, size_t);
int (*const cuMemFree_v2)(unsigned) = not_loaded;

__attribute__((constructor)) static void early(void) {
    if (cuInit(0) != 55 || cuMemAlloc_v2) abort();
    cuCtxCreate_v2 = NULL;
}

void wrangle(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    cuInit = dlsym(driver, "cuInit");
    cuCtxCreate_v2 = dlsym(driver, "cuCtxCreate_v2");
    cuMemAlloc_v2 = dlsym(driver, "cuMemAlloc_v2");
}
