// Uses the variables of wrangler.c from another module, which is a library or the executable.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <stddef.h>

extern int (*cuInit)(unsigned), (*cuCtxCreate_v2)(void **, unsigned, int), (*cuMemAlloc_v2)(void **, size_t);
extern int (*const cuMemFree_v2)(unsigned);
void wrangle(void);

__attribute__((constructor)) static void early(void) { assert(cuInit(0) == 55 && cuMemFree_v2(0) == 55 && !cuMemAlloc_v2); }

int start(void) {
    void *context, *address;
    assert(dlsym(RTLD_DEFAULT, "cuInit") == &cuInit && !dlerror());
    wrangle();
    return cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuMemAlloc_v2(&address, 1024);
}

int main(void) { return start(); }
