// Pitched, managed, pinned and registered memory, and arrays. Each is made twice, and freed once.
#include "../check.h"

size_t free_memory() {
    size_t free, total;
    CHECK(cudaMemGetInfo(&free, &total));
    return free;
}

int main() {
    void *pitched[2], *managed[2], *pinned[2], *registered[2];
    cudaArray_t flat[2], volume[2];
    cudaMipmappedArray_t pyramid[2];
    cudaChannelFormatDesc texel = cudaCreateChannelDesc<float>();
    size_t pitch, before = free_memory();
    for (int i = 0; i < 2; i++) {
        CHECK(cudaMallocPitch(&pitched[i], &pitch, 1000, 8192));
        CHECK(cudaMallocArray(&flat[i], &texel, 2048, 2048));
        CHECK(cudaMalloc3DArray(&volume[i], &texel, make_cudaExtent(256, 256, 32)));
        CHECK(cudaMallocMipmappedArray(&pyramid[i], &texel, make_cudaExtent(2048, 2048, 0), 2));
    }
    CHECK(cudaFree(pitched[0]));
    CHECK(cudaFreeArray(flat[0]));
    CHECK(cudaFreeArray(volume[0]));
    CHECK(cudaFreeMipmappedArray(pyramid[0]));
    printf("drop: %zu\n", before - free_memory());

    for (int i = 0; i < 2; i++) {
        CHECK(cudaMallocManaged(&managed[i], MIB));
        CHECK(cudaMallocHost(&pinned[i], 3 * MIB));
        registered[i] = aligned_alloc(4 * KIB, 5 * MIB);
        CHECK(cudaHostRegister(registered[i], 5 * MIB, cudaHostRegisterDefault));
    }
    CHECK(cudaFree(managed[0]));
    CHECK(cudaFreeHost(pinned[0]));
    CHECK(cudaHostUnregister(registered[0]));
}
