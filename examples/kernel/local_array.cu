// One thread of a kernel with a 32 KiB local array. The driver sets that much aside for every thread
// that the GPU could run, so gigabytes go without any allocation call.
#include "../check.h"

__global__ void scratch_table(int *out, int index) {
    volatile int table[8192];
    for (int i = 0; i < 8192; i++) table[i] = i;
    *out = table[index];
}

int main() {
    int *out;
    size_t before, after, total;
    CHECK(cudaMalloc(&out, sizeof *out));
    CHECK(cudaMemGetInfo(&before, &total));
    scratch_table<<<1, 1>>>(out, 7);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemGetInfo(&after, &total));
    printf("taken: %zu\n", before - after);
    CHECK(cudaFree(out));
}
