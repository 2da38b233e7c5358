// Dynamic parallelism: kernels that the host never launches call `cudaMalloc` and `cudaFree`.
// Build with -rdc=true.
#include "../check.h"

constexpr int THREADS = 32;

__device__ int *rows[THREADS];
__device__ int total;

__global__ void take() {
    cudaMalloc(&rows[threadIdx.x], 100);
    *rows[threadIdx.x] = threadIdx.x;
}

__global__ void give_back() {
    atomicAdd(&total, *rows[threadIdx.x]);
    cudaFree(rows[threadIdx.x]);
}

__global__ void parent() {
    take<<<1, THREADS>>>();
    give_back<<<1, THREADS, 0, cudaStreamTailLaunch>>>();
}

int main() {
    CHECK(cudaSetDevice(0));
    parent<<<1, 1>>>();
    int sum;
    CHECK(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
    printf("total: %d\nmallocs: %d\n", sum, THREADS);
}
