// Rounds of 8 KiB buffers, each filled by a kernel, verified and freed: 14 allocations, at most four at once.
#include <vector>

#include "../check.h"

constexpr int COUNT = 8 * KIB / sizeof(int);

__global__ void fill(int *buffer, int seed) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    buffer[i] = seed + i;
}

int main() {
    int seed = 0, wrong = 0;
    for (int buffers : {1, 2, 3, 4, 1, 2, 1}) {
        std::vector<int *> round(buffers);
        for (int *&buffer : round) CHECK(cudaMalloc(&buffer, 8 * KIB));
        for (int *buffer : round) {
            std::vector<int> copy(COUNT);
            fill<<<COUNT / 256, 256>>>(buffer, ++seed);
            CHECK(cudaMemcpy(copy.data(), buffer, 8 * KIB, cudaMemcpyDeviceToHost));
            for (int i = 0; i < COUNT; i++) wrong += copy[i] != seed + i;
        }
        for (int *buffer : round) CHECK(cudaFree(buffer));
    }
    printf("wrong: %d\n", wrong);
}
