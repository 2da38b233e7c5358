// Makes random requests of the stream-ordered pool, and logs them as RMM would.
// usage: pool LOG THRESHOLD SEED LARGEST_MIB LIVE_BLOCKS
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "../check.h"

struct Block {
    void *pointer;
    size_t size;
};

int main(int argc, char **argv) {
    FILE *log = argc == 6 ? fopen(argv[1], "w") : nullptr;
    if (!log) return fputs("usage: pool LOG THRESHOLD SEED LARGEST_MIB LIVE_BLOCKS\n", stderr), 2;
    uint64_t threshold = strtoull(argv[2], nullptr, 10);
    std::mt19937 random(atoi(argv[3]));
    const double largest = atof(argv[4]) * (1 << 20);
    const size_t live_blocks = atoi(argv[5]);

    cudaMemPool_t pool;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
    uint64_t reserved = 0, peak = 0, changes = 0, row = 0;
    auto sample = [&] {
        const uint64_t before = reserved;
        CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
        changes += reserved != before;
        peak = std::max(peak, reserved);
    };
    auto note = [&](const char *action, Block block) {
        sample();
        fprintf(log, "1,00:00:00.%06lu,%s,%p,%zu,0,%lu\n", row++, action, block.pointer, block.size, reserved);
    };

    fputs("Thread,Time,Action,Pointer,Size,Stream,Reserved\n", log);
    std::vector<Block> live;
    for (int step = 0; step < 40; step++) {
        while (live.size() < live_blocks) {
            Block block{nullptr, size_t(largest * std::exp2(-8.0 * random() / random.max()))};
            CHECK(cudaMallocAsync(&block.pointer, block.size, 0));
            note("allocate", block);
            live.push_back(block);
        }
        for (size_t frees = 1 + random() % live_blocks; frees > 0; frees--) {
            std::swap(live[random() % live.size()], live.back());
            CHECK(cudaFreeAsync(live.back().pointer, 0));
            note("free", live.back());
            live.pop_back();
        }
        CHECK(cudaStreamSynchronize(0));
        sample();
    }
    printf("peak_reserved: %lu\ndriver_calls: %lu\n", peak, changes);
    return fclose(log);
}
