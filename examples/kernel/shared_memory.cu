// Kernels whose occupancy is bound by different things, and a launch that asks for too much shared memory.
#include "../check.h"

__global__ void tile(float *out) {
    __shared__ float edge[256];
    extern __shared__ float cells[];
    edge[threadIdx.x] = cells[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = edge[255 - threadIdx.x] + cells[threadIdx.x / 2];
}

__global__ void narrow(float *out) { out[threadIdx.x] = 1; }

template <int SCALE> __global__ void wide(float *out) { out[threadIdx.x] *= SCALE; }

int main() {
    float *out;
    CHECK(cudaMalloc(&out, 1024 * sizeof *out));
    for (size_t kib : {1, 16, 40}) tile<<<kib, 256, kib * KIB>>>(out);
    CHECK(cudaGetLastError());
    tile<<<1, 256, 60 * KIB>>>(out);
    printf("refused: %d\n", cudaGetLastError() != cudaSuccess);
    CHECK(cudaFuncSetAttribute(tile, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 * KIB));
    tile<<<1, 256, 60 * KIB>>>(out);
    for (int step = 0; step < 1000; step++) {
        narrow<<<8, 32>>>(out);
        wide<2><<<dim3(4, 2), 512>>>(out);
    }
    int blocks;
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tile, 256, 60 * KIB));
    printf("tile warps: %d\n", blocks * 8);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaFree(out));
}
