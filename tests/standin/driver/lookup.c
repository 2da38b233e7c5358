// cuGetProcAddress: the newest version of a function, in its per-thread-stream form if asked.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "internal.h"

// From before CUDA 3.2.
int cuMemAlloc(uint32_t *out, uint32_t size) { return INVALID_CONTEXT; }

int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status) {
    // The real driver has a table of its own, so no preloaded dlsym may take part.
    void *(*find)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    const char *suffixes[] = {"_v2_ptsz", "_ptsz", "_v2", ""};
    *found = NULL;
    for (int i = version < 3020 ? 3 : flags == 2 ? 0 : 2; i < 4 && !*found; i++) {
        char symbol[128];
        snprintf(symbol, sizeof symbol, "%s%s", name, suffixes[i]);
        *found = find(self, symbol);
    }
    if (status) *status = !*found;
    return OK;
}

int cuGetProcAddress(const char *name, void **found, int version, uint64_t flags) {
    cuGetProcAddress_v2(name, found, version, flags, NULL);
    return *found ? OK : NOT_FOUND;
}
