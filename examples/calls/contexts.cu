// A context's end takes its blocks along, and spares pool and VMM memory. Link with -lcuda.
#include <cuda.h>

#include "../check.h"

int main() {
    void *plain, *pinned, *pooled;
    CUmemGenericAllocationHandle chunk;
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CHECK(cudaMalloc(&plain, 64 * MIB));
    CHECK(cudaMallocHost(&pinned, MIB));
    CHECK(cudaMallocAsync(&pooled, 32 * MIB, 0));
    CHECK(cuMemCreate(&chunk, 16 * MIB, &properties, 0));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaDeviceReset());

    CUcontext second;
    CUdeviceptr in_second;
    CHECK(cudaMalloc(&plain, 2 * MIB));
    CHECK(cuCtxCreate(&second, nullptr, 0, 0));
    CHECK(cuMemAlloc(&in_second, 128 * MIB));
    CHECK(cuCtxDestroy(second));
    CHECK(cudaMalloc(&plain, 4 * MIB));
    CHECK(cudaDeviceReset());
}
