// A module for load_module: build it with -cubin, -fatbin or -ptx.
#include <cstdio>

extern "C" __global__ void cells() {
    volatile int *block = (int *)malloc(48);
    block[5] = threadIdx.x;
    if (block[5] == 7) printf("cell: %d\n", block[5]);
    free((void *)block);
}
