// The other families of driver calls, a scenario to an argument.
#include <string.h>

#include "standin.h"

static const Placement ON_DEVICE_0 = {.type = 1, .location_type = 1};

static void kinds(void) {
    CUdeviceptr address;
    size_t pitch;
    void *pinned;
    static char registered[5 * KIB];
    CHECK(cuMemAllocPitch_v2(&address, &pitch, 1000, 100, 4));
    CHECK(cuMemAllocManaged(&address, 2 * KIB, 1));
    CHECK(cuMemAllocManaged(&address, 3 * KIB, 1));
    CHECK(cuMemFree_v2(address));
    CHECK(cuMemHostAlloc(&pinned, 4 * KIB, 0));
    CHECK(cuMemHostRegister_v2(registered, sizeof registered, 0));
    CHECK(cuMemFreeHost(pinned));
}

static void pools(void) {
    CUmemoryPool own;
    CUdeviceptr small, large, kept;
    size_t keep_all = SIZE_MAX;
    CHECK(cuMemPoolCreate(&own, &ON_DEVICE_0));
    CHECK(cuMemPoolSetAttribute(own, POOL_RELEASE_THRESHOLD, &keep_all));
    CHECK(cuMemAllocAsync(&small, 1000, NULL));
    CHECK(cuMemAllocAsync(&large, 200 * MIB, NULL));
    EXPECT(OUT_OF_MEMORY, cuMemAllocAsync(&kept, 100 * GIB, NULL));
    CHECK(cuMemAllocFromPoolAsync(&kept, 128 * MIB, own, NULL));
    CHECK(cuMemFreeAsync(large, NULL));
    CHECK(cuMemFree_v2(kept));
    CHECK(cuCtxSynchronize());
    CHECK(cuMemPoolTrimTo(own, 64 * MIB));
}

static void vmm(void) {
    uint64_t chunks[4];
    CUdeviceptr range = 0x300000000;
    for (int i = 0; i < 4; i++) {
        CHECK(cuMemCreate(&chunks[i], 8 * MIB, &ON_DEVICE_0, 0));
        CHECK(cuMemMap(range + i * 8 * MIB, 8 * MIB, 0, chunks[i], 0));
    }
    CHECK(cuMemRelease(chunks[0]));
    CHECK(cuMemRelease(chunks[3]));
    CHECK(cuMemUnmap(range, 24 * MIB));
    CHECK(cuMemRelease(chunks[1]));
}

static void graphs(void) {
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    CUdeviceptr scratch, kept;
    CHECK(cuStreamCreate(&stream, 0));
    CHECK(cuStreamBeginCapture_v2(stream, 0));
    CHECK(cuMemAllocAsync(&scratch, 16 * MIB, stream));
    CHECK(cuMemFreeAsync(scratch, stream));
    CHECK(cuMemAllocAsync(&kept, 2 * MIB, stream));
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 1));
    for (int launch = 0; launch < 3; launch++) CHECK(cuGraphLaunch(executable, stream));
}

static void contexts(void) {
    CUdeviceptr pooled;
    CUcontext second;
    uint64_t chunk;
    allocate(64 * MIB);
    CHECK(cuMemAllocAsync(&pooled, 32 * MIB, NULL));
    CHECK(cuMemCreate(&chunk, 16 * MIB, &ON_DEVICE_0, 0));
    CHECK(cuDevicePrimaryCtxReset_v2(0));
    CUcontext primary = use_device(0);
    CHECK(cuCtxCreate_v2(&second, 0, 0));
    allocate(128 * MIB);
    CHECK(cuCtxDestroy_v2(second));
    CHECK(cuCtxSetCurrent(primary));
    allocate(6 * MIB);
    CHECK(cuDevicePrimaryCtxReset_v2(0));
}

static void foreign_pool(void) {
    CUmemoryPool pool;
    CUdeviceptr address;
    CHECK(cuDeviceGetDefaultMemPool(&pool, 1));
    CHECK(cuMemAllocFromPoolAsync(&address, MIB, pool, NULL));
}

static void pool_after_pool(int count) {
    CUmemoryPool pool;
    CUdeviceptr address;
    while (count--) {
        CHECK(cuMemPoolCreate(&pool, &ON_DEVICE_0));
        CHECK(cuMemAllocFromPoolAsync(&address, 1, pool, NULL));
        CHECK(cuMemFreeAsync(address, NULL));
        CHECK(cuMemPoolDestroy(pool));
    }
    allocate(KIB);
}

int main(int argc, char **argv) {
    use_device(0);
    if (!strcmp(argv[1], "kinds")) kinds();
    if (!strcmp(argv[1], "pools")) pools();
    if (!strcmp(argv[1], "foreign-pool")) foreign_pool();
    if (!strcmp(argv[1], "pool-after-pool")) allocate(KIB), pool_after_pool(atoi(argv[2]));
    if (!strcmp(argv[1], "vmm")) vmm();
    if (!strcmp(argv[1], "graphs")) graphs();
    if (!strcmp(argv[1], "contexts")) contexts();
}
