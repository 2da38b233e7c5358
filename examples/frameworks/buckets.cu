// A bucket allocator that describes itself through NVTX, and so becomes a heap of its own in a trace.
// Each bucket cuts 4 MiB slabs into blocks of one size. With no tool the annotations do nothing.
#include <nvtx3/nvToolsExtMem.h>

#include <map>
#include <random>
#include <vector>

#include "../check.h"

class BucketAllocator {
  public:
    char *allocate(size_t size) {
        size_t bucket = 256;
        while (bucket < size) bucket *= 2;
        if (spare[bucket].empty()) add_slab(bucket);
        char *block = spare[bucket].back();
        spare[bucket].pop_back();
        bucket_of[block] = bucket;

        // With no heap given, the block belongs to the slab that it lies in.
        nvtxMemVirtualRangeDesc_t range = {size, block};
        nvtxMemRegionsRegisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch};
        batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
        batch.regionCount = 1;
        batch.regionDescElementSize = sizeof range;
        batch.regionDescElements = &range;
        nvtxMemRegionsRegister(domain, &batch);
        return block;
    }

    void free(char *block) {
        nvtxMemRegionRef_t region = {block};
        nvtxMemRegionsUnregisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch};
        batch.refType = NVTX_MEM_REGION_REF_TYPE_POINTER;
        batch.refCount = 1;
        batch.refElementSize = sizeof region;
        batch.refElements = &region;
        nvtxMemRegionsUnregister(domain, &batch);

        spare[bucket_of.extract(block).mapped()].push_back(block);
    }

    size_t slabs = 0;
    static constexpr size_t SLAB = 4 * MIB;

  private:
    void add_slab(size_t bucket) {
        char *slab;
        CHECK(cudaMalloc(&slab, SLAB));
        slabs++;
        for (size_t end = SLAB; end; end -= bucket) spare[bucket].push_back(slab + end - bucket);

        // Slabs of one name make one heap.
        nvtxMemVirtualRangeDesc_t range = {SLAB, slab};
        nvtxMemHeapDesc_t heap = {NVTX_EXT_COMPATID_MEM, sizeof heap};
        heap.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR;
        heap.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
        heap.typeSpecificDescSize = sizeof range;
        heap.typeSpecificDesc = &range;
        heap.messageType = NVTX_MESSAGE_TYPE_ASCII;
        heap.message.ascii = "buckets";
        nvtxMemHeapRegister(domain, &heap);
    }

    nvtxDomainHandle_t domain = nvtxDomainCreateA("bucket allocator");
    std::map<size_t, std::vector<char *>> spare;
    std::map<char *, size_t> bucket_of;
};

int main() {
    BucketAllocator allocator;
    std::mt19937 random(1);
    size_t allocs = 0, kept_blocks = 0, kept_bytes = 0;
    for (int round = 0; round < 20; round++) {
        nvtxRangePushA("round");
        std::vector<char *> scratch;
        for (int i = 0; i < 200; i++, allocs++) {
            size_t size = 1 + random() % (256 << random() % 12);
            char *block = allocator.allocate(size);
            if (i % 50) scratch.push_back(block);
            else kept_blocks++, kept_bytes += size;
        }
        for (char *block : scratch) allocator.free(block);
        nvtxRangePop();
    }
    printf("allocs: %zu\nlive_blocks: %zu\n", allocs, kept_blocks);
    printf("requested: %zu\nreserved: %zu\n", kept_bytes, allocator.slabs * allocator.SLAB);
}
