// The GPU's side of the in-kernel heap's ring, step for step as src/image/wrapper.ptx has it, and the
// copies that set it up.
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "modules.h"

enum { SLOT_BITS = 19, LIMIT = 16, RESUME = 17, RING_LIMIT = 0, RING_LOST = 16, RING_SLOTS = 512 };
enum { MALLOC, FREE = 2 };
#define PATIENCE 2000000000
#define GPU_CLOCK_AHEAD 1700000000000000000

typedef _Atomic uint64_t Word;

// Blocks of device memory are whole pages here; any other address is a link, in host memory.
void *shadow(CUdeviceptr address) {
    static struct { CUdeviceptr address; uint64_t words[32]; } blocks[64];
    if (address % PAGE) return (void *)address;
    int i = 0;
    while (blocks[i].address && blocks[i].address != address) i++;
    return blocks[i].address = address, blocks[i].words;
}

int cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) { LOCKED; return memcpy(shadow(to), from, size), OK; }
int cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) { LOCKED; return memcpy(to, shadow(from), size), OK; }
int cuMemHostGetDevicePointer_v2(CUdeviceptr *out, void *host, unsigned flags) { return *out = (CUdeviceptr)host, OK; }
int cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr to, uint32_t value, unsigned flags) { return *(uint32_t *)to = value, OK; }
int cuStreamSynchronize(CUstream stream) { return OK; }
int cuStreamGetId(CUstream stream, uint64_t *out) { return *out = (uint64_t)stream, OK; }

static uint64_t gpu_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return GPU_CLOCK_AHEAD + now.tv_sec * 1000000000ull + now.tv_nsec;
}

static uint64_t raise_to(Word *word, uint64_t value) {
    for (uint64_t old = *word; old < value && !atomic_compare_exchange_weak(word, &old, value);) {}
    return value;
}

static __thread int words_written = 6;
void standin_gpu_fault(int words) { words_written = words; }

static void record(GpuThread thread, uint64_t kind, uint64_t address, uint64_t size) {
    Word *control, *ring;
    uint64_t origin, site;
    {
        LOCKED;
        CUmodule module = in_context(thread.kernel)->module;
        if (!module->link || !module->link[0]) return;
        control = shadow(module->link[0]), ring = (Word *)module->link[1], origin = module->link[2];
        static __thread struct { CUmodule module; const char *function; uint64_t site; } last[3];
        if (last[kind].module != module || last[kind].function != thread.function)
            last[kind] = (typeof(*last)){module, thread.function, return_address(module, thread.function, kind == FREE ? "gpuheap_free" : "gpuheap_malloc")};
        site = (uint32_t)last[kind].site;
    }
    uint64_t limit = control[LIMIT], resume = control[RESUME];
    if (limit <= resume && (limit = raise_to(&control[LIMIT], ring[RING_LIMIT])) <= resume) return (void)ring[RING_LOST]++;

    uint64_t index = control[0]++, lap = ~index >> SLOT_BITS << 63, duration = 1000;
    uint64_t words[6] = {address, size, origin << 40 | kind << 32 | site, thread.block << 10 | thread.thread, duration << 31 | 1, gpu_clock()};
    for (int i = 0; i < words_written; i++) ring[RING_SLOTS + ((i / 2 << SLOT_BITS) + index % (1 << SLOT_BITS)) * 2 + i % 2] = words[i] | lap;
    words_written = 6;

    for (uint64_t deadline = words[5] + PATIENCE, now = 0; index >= limit; usleep(100)) {
        if (now >= deadline) return (void)raise_to(&control[RESUME], index);
        now = gpu_clock();
        limit = raise_to(&control[LIMIT], ring[RING_LIMIT]);
    }
}

void standin_gpu_malloc(GpuThread thread, size_t size, uint64_t result) { record(thread, MALLOC, result, size); }
void standin_gpu_free(GpuThread thread, uint64_t address) { record(thread, FREE, address, 0); }
