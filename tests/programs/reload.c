// Loads the driver, uses it and unloads it, three times over.
#include <dlfcn.h>

#include "standin.h"

int main(void) {
    for (int round = 0; round < 3; round++) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        CUcontext context;
        CUdeviceptr address;
        CHECK(((typeof(cuCtxCreate_v2) *)dlsym(driver, "cuCtxCreate_v2"))(&context, 0, 0));
        CHECK(((typeof(cuMemAlloc_v2) *)dlsym(driver, "cuMemAlloc_v2"))(&address, KIB));
        CHECK(dlclose(driver));
    }
}
