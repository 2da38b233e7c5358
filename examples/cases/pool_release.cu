// The default pool gives its memory back at each synchronization. With an argument, as a control, it keeps it.
#include <cstdint>

#include "../check.h"

int main(int argc, char **) {
    cudaStream_t stream;
    cudaMemPool_t pool;
    uint64_t threshold = argc > 1 ? UINT64_MAX : 0;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
    for (int step = 0; step < 50; step++) {
        void *scratch;
        CHECK(cudaMallocAsync(&scratch, 256 * MIB, stream));
        CHECK(cudaFreeAsync(scratch, stream));
        CHECK(cudaStreamSynchronize(stream));
    }
}
