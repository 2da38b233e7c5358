// Frees a block while another stream runs a kernel of 200 ms. With an argument, as a control, it waits first.
#include "../check.h"

__device__ unsigned long long now() {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

__global__ void spin(unsigned long long nanoseconds) {
    for (auto start = now(); now() - start < nanoseconds;) {}
}

int main(int argc, char **) {
    cudaStream_t busy;
    void *unrelated;
    CHECK(cudaStreamCreateWithFlags(&busy, cudaStreamNonBlocking));
    CHECK(cudaMalloc(&unrelated, 4 * MIB));
    spin<<<1, 1, 0, busy>>>(200'000'000);
    if (argc > 1) CHECK(cudaStreamSynchronize(busy));
    CHECK(cudaFree(unrelated));
    CHECK(cudaDeviceSynchronize());
}
