// Keeps every 32nd of 8,192 blocks of 64 KiB: 16 MiB stay live, and hold 512 MiB of the driver's pages.
#include <vector>

#include "../check.h"

int main() {
    std::vector<void *> blocks(8192);
    for (void *&block : blocks) CHECK(cudaMalloc(&block, 64 * KIB));
    for (size_t i = 0; i < blocks.size(); i++)
        if (i % 32) CHECK(cudaFree(blocks[i]));
}
