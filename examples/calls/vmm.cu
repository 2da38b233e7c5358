// Virtual memory management: a terabyte of addresses, and four 8 MiB chunks of which two stay. Link with -lcuda.
// Built with -shared -Xcompiler -fPIC, it is also a library with a static runtime of its own.
#include <cuda.h>

#include "../check.h"

extern "C" void map_chunks() {
    constexpr size_t CHUNK = 8 * MIB;
    size_t before, after, total;
    CHECK(cudaMemGetInfo(&before, &total));
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUdeviceptr range;
    CUmemGenericAllocationHandle chunks[4];
    CHECK(cuMemAddressReserve(&range, 1024 * GIB, 0, 0, 0));
    for (int i = 0; i < 4; i++) {
        CHECK(cuMemCreate(&chunks[i], CHUNK, &properties, 0));
        CHECK(cuMemMap(range + i * CHUNK, CHUNK, 0, chunks[i], 0));
    }
    // The first two go. The third stays for its handle, and the fourth for its mapping.
    CHECK(cuMemRelease(chunks[0]));
    CHECK(cuMemRelease(chunks[3]));
    CHECK(cuMemUnmap(range, 3 * CHUNK));
    CHECK(cuMemRelease(chunks[1]));
    CHECK(cudaMemGetInfo(&after, &total));
    printf("drop: %zu\n", before - after);
}

int main() { map_chunks(); }
