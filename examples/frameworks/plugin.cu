// A library with a static runtime of its own, which maps VMM chunks into a far larger reservation.
//   nvcc -shared -Xcompiler -fPIC plugin.cu -o libplugin.so -lcuda
//   gpuheap-top -- python -c 'import ctypes; ctypes.CDLL("./libplugin.so").grow(3)'
#include <cuda.h>

#include "../check.h"

extern "C" void grow(int chunks) {
    constexpr size_t CHUNK = 32 * MIB;
    void *table;
    CHECK(cudaMalloc(&table, 4 * MIB));

    CUdeviceptr range;
    CHECK(cuMemAddressReserve(&range, 64 * GIB, 0, 0, 0));
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    for (int i = 0; i < chunks; i++) {
        CUmemGenericAllocationHandle chunk;
        CHECK(cuMemCreate(&chunk, CHUNK, &properties, 0));
        CHECK(cuMemMap(range + i * CHUNK, CHUNK, 0, chunk, 0));
    }
}
