// Threads take 256 bytes each, never give them back and never check for NULL. The kernel is launched
// until the heap runs out and it faults, which kills the context.
#include "../check.h"

__global__ void append_rows(int step) {
    volatile int *row = (int *)malloc(256);
    row[0] = step;
}

int main() {
    CHECK(cudaSetDevice(0));
    int launches = 0;
    cudaError_t error = cudaSuccess;
    while (error == cudaSuccess) {
        append_rows<<<8, 128>>>(launches++);
        error = cudaDeviceSynchronize();
    }
    printf("launches: %d\nerror: %d\n", launches, error);
    return 1;
}
