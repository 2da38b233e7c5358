// Stream-ordered pools, which grow by 32 MiB and give memory back at a synchronization.
#include <unistd.h>

#include "internal.h"

#define BASE 0x100000000000
#define STRIDE GIB
#define BLOCKS 65536
#define CHUNK (32 * MIB)

static struct Pool { int device; size_t used, reserved, threshold; } pools[16] = {{0}, {1}};
static int pool_count = DEVICES;
static struct { CUmemoryPool pool; size_t size; } blocks[BLOCKS];
static size_t spare[BLOCKS], spare_count, block_count;

static void trim(CUmemoryPool pool, size_t keep) {
    if (keep >= pool->reserved) return;
    size_t kept = round_up(keep > pool->used ? keep : pool->used, CHUNK);
    take_memory(pool->device, kept - pool->reserved);
    pool->reserved = kept;
}

int cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool pool, CUstream stream) {
    LOCKED;
    if (is_created(stream) && stream->capture) return capture_alloc(stream->capture, out, size);
    if (size > STRIDE) return OUT_OF_MEMORY;
    if (pool->used + size > pool->reserved) {
        size_t grown = round_up(pool->used + size, CHUNK);
        if (take_memory(pool->device, grown - pool->reserved)) return OUT_OF_MEMORY;
        pool->reserved = grown;
        usleep(100);
    }
    size_t block = spare_count ? spare[--spare_count] : block_count++;
    blocks[block].pool = pool;
    pool->used += blocks[block].size = size;
    *out = BASE + block * STRIDE;
    return OK;
}

int free_pool_block(CUdeviceptr address) {
    size_t block = (address - BASE) / STRIDE;
    if (block >= BLOCKS || !blocks[block].pool) return INVALID_VALUE;
    blocks[block].pool->used -= blocks[block].size;
    blocks[block].pool = NULL;
    spare[spare_count++] = block;
    return OK;
}

int cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream stream) {
    return cuMemAllocFromPoolAsync(out, size, &pools[(is_created(stream) ? stream->context : current)->device], stream);
}

int cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    if (!is_created(stream) || !stream->capture) return cuMemFree_v2(address);
    LOCKED;
    return capture_free(stream->capture, address);
}

int cuMemAllocAsync_ptsz(CUdeviceptr *out, size_t size, CUstream stream) { return cuMemAllocAsync(out, size, stream); }
int cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) { return cuMemFreeAsync(address, stream); }

int cuCtxSynchronize(void) {
    LOCKED;
    for (CUmemoryPool pool = pools; pool < pools + pool_count; pool++) trim(pool, pool->threshold);
    return OK;
}

int cuMemPoolCreate(CUmemoryPool *out, const Placement *placement) {
    LOCKED;
    *out = &pools[pool_count++];
    (*out)->device = placement->location_id;
    return OK;
}

// The newest pool's handle is given out again.
int cuMemPoolDestroy(CUmemoryPool pool) {
    LOCKED;
    trim(pool, 0);
    if (pool == &pools[pool_count - 1] && !pool->used) pools[--pool_count].threshold = 0;
    return OK;
}

int cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) { LOCKED; return trim(pool, keep), OK; }
int cuDeviceGetMemPool(CUmemoryPool *out, int device) { return *out = &pools[device], OK; }
int cuDeviceGetDefaultMemPool(CUmemoryPool *out, int device) { return cuDeviceGetMemPool(out, device); }
int cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value) { return pool->threshold = *(size_t *)value, OK; }

int cuMemPoolGetAttribute(CUmemoryPool pool, int attribute, size_t *out) {
    return *out = attribute == POOL_RESERVED ? pool->reserved : pool->threshold, OK;
}
