// Another preloaded library, which reaches the driver by RTLD_NEXT or, with $BY_HANDLE, by a handle.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

#include "standin.h"

int cuMemAlloc_v2(CUdeviceptr *out, size_t size) {
    void *scope = getenv("BY_HANDLE") ? dlopen("libcuda.so.1", RTLD_NOW) : RTLD_NEXT;
    fputs("alloc\n", stdout);
    return ((typeof(cuMemAlloc_v2) *)dlsym(scope, "cuMemAlloc_v2"))(out, size);
}

// It would call itself for ever, if "next" started from the agent.
int usleep(useconds_t time) { return ((typeof(usleep) *)dlsym(RTLD_NEXT, "usleep"))(time); }
