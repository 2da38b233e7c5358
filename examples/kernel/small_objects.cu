// Builds 10 MB of small objects with `new`, which the default heap of 8 MiB cannot hold.
// Usage: small_objects [HEAP_BYTES [OBJECT_BYTES]]
#include "../check.h"

constexpr size_t TOTAL = 10'000'000;

__device__ unsigned missing;

__global__ void build(char **objects, size_t count, size_t size) {
    size_t index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= count) return;
    objects[index] = new char[size];
    if (!objects[index]) atomicAdd(&missing, 1);
}

__global__ void tear_down(char **objects, size_t count) {
    size_t index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) delete[] objects[index];
}

int main(int argc, char **argv) {
    if (argc > 1) CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, atoll(argv[1])));
    size_t size = argc > 2 ? atoll(argv[2]) : 100, count = (TOTAL + size - 1) / size;
    char **objects;
    CHECK(cudaMalloc(&objects, count * sizeof *objects));
    build<<<count / 128 + 1, 128>>>(objects, count, size);
    tear_down<<<count / 128 + 1, 128>>>(objects, count);
    unsigned nulls;
    CHECK(cudaMemcpyFromSymbol(&nulls, missing, sizeof nulls));
    CHECK(cudaFree(objects));
    printf("objects: %zu\nnulls: %u\n", count, nulls);
    return nulls > 0;
}
