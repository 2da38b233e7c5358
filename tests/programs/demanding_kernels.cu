// Heap calls amid what is hardest to relink: recursion, function pointers, a library's templates, many
// registers, and two kernels that run at once.
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

#include "../../examples/check.h"

constexpr int THREADS = 256;

__device__ unsigned long long total;

__device__ __noinline__ int leaves(int depth) {
    if (depth > 0) return leaves(depth - 1) + leaves(depth - 1);
    volatile int *leaf = new int(1);
    int value = *leaf;
    delete leaf;
    return value;
}

__device__ int doubled(int value) { return 2 * value; }
__device__ int (*steps[2])(int) = {leaves, doubled};

__global__ void recursive(int depth) { atomicAdd(&total, steps[threadIdx.x % 2](depth)); }

__global__ void many_registers(int rounds) {
    unsigned state[80], sum = 0;
    for (int i = 0; i < 80; i++) state[i] = i + threadIdx.x;
    for (int round = 0; round < rounds; round++)
        for (int i = 0; i < 80; i++) state[i] = state[i] * state[(i + 1) % 80] + round;
    volatile unsigned *copy = new unsigned;
    for (int i = 0; i < 80; i++) sum ^= state[i];
    *copy = sum;
    atomicAdd(&total, *copy);
    delete copy;
}

// The sort takes one temporary block.
__global__ void sorting() {
    int values[40];
    for (int i = 0; i < 40; i++) values[i] = (i * 7 + threadIdx.x) % 41;
    thrust::sort(thrust::seq, values, values + 40);
    atomicAdd(&total, values[20]);
}

int main() {
    cudaStream_t streams[2];
    for (cudaStream_t &stream : streams) CHECK(cudaStreamCreate(&stream));
    recursive<<<1, THREADS, 0, streams[0]>>>(3);
    many_registers<<<1, THREADS, 0, streams[1]>>>(10);
    sorting<<<1, THREADS, 0, streams[1]>>>();
    CHECK(cudaDeviceSynchronize());
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, many_registers));
    unsigned long long sum;
    CHECK(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
    printf("total: %llu\nlargest block: %d\nmallocs: %d\n", sum, attributes.maxThreadsPerBlock, (4 + 1 + 1) * THREADS);
}
