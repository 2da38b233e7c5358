// Stream-ordered allocation: the default pool, which shrinks at a synchronization, and one that is kept and trimmed.
#include <cstdint>

#include "../check.h"

void describe(const char *name, cudaMemPool_t pool) {
    uint64_t used, reserved, peak;
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &peak));
    printf("%s used: %lu\n%s reserved: %lu\n%s peak: %lu\n", name, used, name, reserved, name, peak);
}

int main() {
    cudaStream_t stream;
    cudaMemPool_t standard, own;
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
    uint64_t keep_all = UINT64_MAX;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaDeviceGetDefaultMemPool(&standard, 0));
    CHECK(cudaMemPoolCreate(&own, &properties));
    CHECK(cudaMemPoolSetAttribute(own, cudaMemPoolAttrReleaseThreshold, &keep_all));

    void *small, *large, *blocks[8];
    CHECK(cudaMallocAsync(&small, 1000, stream));
    CHECK(cudaMallocAsync(&large, 200 * MIB, stream));
    CHECK(cudaFreeAsync(large, stream));
    for (void *&block : blocks) CHECK(cudaMallocFromPoolAsync(&block, 64 * MIB, own, stream));
    for (int i = 2; i < 8; i++) CHECK(cudaFreeAsync(blocks[i], stream));
    CHECK(cudaStreamSynchronize(stream));
    
    CHECK(cudaMemPoolTrimTo(own, 256 * MIB));
    describe("default", standard);
    describe("#1", own);

    // A plain cudaFree takes pool memory too.
    CHECK(cudaMemPoolCreate(&own, &properties));
    CHECK(cudaMallocFromPoolAsync(&large, 64 * MIB, own, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaFree(large));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemPoolTrimTo(own, 0));
    describe("#2", own);
}
