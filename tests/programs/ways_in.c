// Not linked to the driver: allocates one distinct size through each kind of look-up.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "standin.h"

#define FIND(handle, name) ((typeof(name) *)dlsym(handle, #name))

int main(void) {
    int seems_loaded = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") != NULL;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    if (!driver) return puts(seems_loaded ? "a phantom driver" : "no driver"), 3;
    if (dlsym(driver, "cuNoSuchFunction") || !dlerror()) return 4;

    CUcontext context;
    CUdeviceptr address;
    CHECK(FIND(driver, cuInit)(0));
    CHECK(FIND(driver, cuCtxCreate_v2)(&context, 0, 0));
    CHECK(FIND(driver, cuMemAlloc_v2)(&address, 1 * KIB));
    CHECK(FIND(RTLD_DEFAULT, cuMemAlloc_v2)(&address, 2 * KIB));
    CHECK(FIND(RTLD_NEXT, cuMemAlloc_v2)(&address, 4 * KIB));

    typeof(cuMemAlloc_v2) *alloc;
    typeof(cuMemAllocAsync) *alloc_async;
    typeof(cuGetProcAddress_v2) *look_up;
    CHECK(FIND(driver, cuGetProcAddress)("cuMemAlloc", (void **)&alloc, 11030, 0));
    CHECK(alloc(&address, 8 * KIB));
    // The runtime asks the function for itself.
    CHECK(FIND(driver, cuGetProcAddress_v2)("cuGetProcAddress", (void **)&look_up, 13000, 0, NULL));
    CHECK(look_up("cuMemAlloc", (void **)&alloc, 13000, 0, NULL));
    CHECK(alloc(&address, 16 * KIB));
    CHECK(look_up("cuMemAllocAsync", (void **)&alloc_async, 13000, 0, NULL));
    CHECK(alloc_async(&address, 32 * KIB, NULL));
    CHECK(look_up("cuMemAllocAsync", (void **)&alloc_async, 13000, 2, NULL));
    CHECK(alloc_async(&address, 64 * KIB, NULL));
}
