// 65,536 GPU threads each make an object with `new`, use it and delete it.
// With the argument `exhaust` they each ask for 256 bytes and keep them, which is more than the heap has.
#include <cstring>

#include "../check.h"

constexpr int BLOCKS = 256, THREADS = 256;

struct Particle {
    unsigned long long id, square;
};

__managed__ unsigned long long sum, nulls;

__global__ void use_particles() {
    unsigned long long id = blockIdx.x * blockDim.x + threadIdx.x;
    Particle *volatile particle = new Particle{id, id * id};
    atomicAdd(&sum, particle->id + particle->square);
    delete particle;
}

__global__ void exhaust() {
    if (!malloc(256)) atomicAdd(&nulls, 1);
}

int main(int argc, char **argv) {
    CHECK(cudaSetDevice(0));
    if (argc > 1 && !strcmp(argv[1], "exhaust")) {
        exhaust<<<BLOCKS, THREADS>>>();
    } else {
        use_particles<<<BLOCKS, THREADS>>>();
    }
    CHECK(cudaDeviceSynchronize());
    printf("sum: %llu\nnulls: %llu\n", sum, nulls);
}
