// The same `malloc` and `free` of 64 bytes, from 32 threads and from 100,000: see each kernel's latency.
// Usage: contention [ROUNDS [THREADS]]
#include "../check.h"

__device__ unsigned long long missing;

__device__ __forceinline__ void churn(int rounds) {
    for (int round = 0; round < rounds; round++) {
        volatile char *block = (char *)malloc(64);
        if (block) *block = 1; else atomicAdd(&missing, 1);
        free((void *)block);
    }
}

__global__ void few_threads(int rounds) { churn(rounds); }
__global__ void many_threads(int rounds) { churn(rounds); }

int main(int argc, char **argv) {
    int rounds = argc > 1 ? atoi(argv[1]) : 1, threads = argc > 2 ? atoi(argv[2]) : 100'000;
    CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 * MIB));
    few_threads<<<1, 32>>>(rounds);
    CHECK(cudaDeviceSynchronize());
    many_threads<<<threads / 160, 160>>>(rounds);
    unsigned long long nulls;
    CHECK(cudaMemcpyFromSymbol(&nulls, missing, sizeof nulls));
    printf("mallocs: %lld\nnulls: %llu\n", (32ll + threads / 160 * 160) * rounds, nulls);
}
