// A distinct power of two through each way into the driver. Link with -lcuda.
// Usage: ways_in [LIBCUDART]...   (shared runtimes to load beside the static one)
#include <cuda.h>
#include <dlfcn.h>

#include "../check.h"

int calls;
size_t next_size() { return KIB << calls++; }

using Alloc = int (*)(void **, size_t);
using AllocAsync = int (*)(void **, size_t, void *);

int main(int argc, char **argv) {
    void *block, *found;
    CHECK(cudaMalloc(&block, next_size()));
    CHECK(cudaMallocAsync(&block, next_size(), cudaStreamPerThread));
    CHECK(cuMemAlloc((CUdeviceptr *)&block, next_size()));

    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(Alloc(dlsym(driver, "cuMemAlloc_v2"))(&block, next_size()));
    CHECK(Alloc(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"))(&block, next_size()));
    CHECK(Alloc(dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(&block, next_size()));
    CHECK(((int (*)(const char *, void **, int, uint64_t))dlsym(driver, "cuGetProcAddress"))("cuMemAlloc", &found, 11030, 0));
    CHECK(Alloc(found)(&block, next_size()));
    CHECK(cuGetProcAddress("cuMemAllocAsync", &found, CUDA_VERSION, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr));
    CHECK(AllocAsync(found)(&block, next_size(), nullptr));

    for (int i = 1; i < argc; i++) {
        void *runtime = dlopen(argv[i], RTLD_NOW);
        CHECK(!runtime);
        CHECK(Alloc(dlsym(runtime, "cudaMalloc"))(&block, next_size()));
        CHECK(AllocAsync(dlsym(runtime, "cudaMallocAsync"))(&block, next_size(), nullptr));
        CHECK(AllocAsync(dlsym(runtime, "cudaMallocAsync_ptsz"))(&block, next_size(), nullptr));
    }
    printf("calls: %d\n", calls);
}
