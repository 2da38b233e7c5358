// Asks for twice the card, ignores the error and goes on.
#include "../check.h"

int main() {
    size_t free, total;
    void *kept, *huge, *later;
    CHECK(cudaMemGetInfo(&free, &total));
    CHECK(cudaMalloc(&kept, 64 * MIB));
    cudaError_t error = cudaMalloc(&huge, 2 * total);
    CHECK(cudaMalloc(&later, 32 * MIB));
    printf("error: %d\nasked: %zu\n", error, 2 * total);
}
