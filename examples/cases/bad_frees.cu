// Frees one block twice, and another by a pointer into its middle.
#include "../check.h"

int main() {
    char *first, *second;
    CHECK(cudaMalloc(&first, 4 * MIB));
    CHECK(cudaMalloc(&second, 8 * MIB));
    CHECK(cudaFree(first));
    printf("twice: %d\n", cudaFree(first));
    printf("inside: %d\n", cudaFree(second + 4096));
}
