// The kernels that kernels.cu launches.
extern "C" __global__ void nothing() {}

extern "C" __global__ void churn(int rounds) {
    for (int round = 0; round < rounds; round++) {
        volatile char *block = (char *)malloc(64);
        if (block) *block = 1;
        free((void *)block);
    }
}
