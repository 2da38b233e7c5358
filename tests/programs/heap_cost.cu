// Prints the device memory that is in use once a kernel has run the code in the macro BODY.
#include "../../examples/check.h"

__device__ void *block;

__global__ void use_heap() { BODY; }

int main() {
    size_t free, total;
    use_heap<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize() || cudaMemGetInfo(&free, &total));
    printf("in use: %zu\n", total - free);
}
