// A stand-in libc10_cuda.so. Its allocator makes PyTorch's calls in PyTorch's order, but gives each
// block a segment of its own. With UNKNOWN it is a release that the agent has never seen.
#include <map>
#include <mutex>
#include <utility>

#include "torch.h"
extern "C" {
#include "standin.h"
}

#ifdef UNKNOWN
#define record_trace record_trace_differently
#endif

namespace c10::cuda::CUDACachingAllocator::Native {
using Entry = CachingDeviceAllocator::TraceEntry;
using Pool = std::pair<unsigned long long, unsigned long long>;
constexpr Device GPU = {1, 0};

struct DeviceCachingAllocator {
    struct Block { size_t requested, size, segment; CUstream_st *stream; bool live, pending; };
    std::recursive_mutex mutex;
    std::vector<std::function<void(const Entry &)>> trackers;
    std::map<size_t, Block> blocks;
    size_t allocated = 0, reserved = 0, cap = 80 * GIB, spare = 0;
    Pool pool;

    void record_trace(Entry::Action action, size_t address, size_t size, CUstream_st *stream, signed char device,
                      Pool pool, std::shared_ptr<GatheredContext> context) {
        for (auto &tracker : trackers) tracker({action, device, address, context, stream, size, pool});
    }

    void trace(Entry::Action action, size_t address, size_t size, CUstream_st *stream) {
        record_trace(action, address, size, stream, 0, pool, nullptr);
    }

    void *malloc(size_t requested, CUstream_st *stream) {
        std::lock_guard lock(mutex);
        size_t size = (requested + 511) / 512 * 512, segment = (size + 2 * MIB - 1) / (2 * MIB) * (2 * MIB);
        if (reserved + segment > cap) release();
        if (reserved + segment > cap) {
            trace(Entry::OOM, 70 * GIB, size, stream);
            reportOutOfMemoryToProfiler(size, allocated, reserved, GPU);
            return nullptr;
        }
        size_t address = spare ? std::exchange(spare, 0) : allocate(segment);
        trace(Entry::SEGMENT_ALLOC, address, segment, stream);
        blocks[address] = {requested, size, segment, stream, true, false};
        trace(Entry::ALLOC, address, requested, stream);
        reportMemoryUsageToProfiler((void *)address, size, allocated += size, reserved += segment, GPU);
        return (void *)address;
    }

    void free(size_t address, bool pending) {
        std::lock_guard lock(mutex);
        Block &block = blocks.at(address);
        block.live = false, block.pending = pending;
        trace(Entry::FREE_REQUESTED, address, block.requested, block.stream);
        if (!pending) trace(Entry::FREE_COMPLETED, address, block.requested, block.stream);
        reportMemoryUsageToProfiler((void *)address, -block.size, allocated -= block.size, reserved, GPU);
    }

    void release() {
        std::lock_guard lock(mutex);
        for (auto &[address, block] : std::map(blocks)) {
            if (block.live) continue;
            if (block.pending) trace(Entry::FREE_COMPLETED, address, block.requested, block.stream);
            trace(Entry::SEGMENT_FREE, address, block.segment, block.stream);
            CHECK(cuMemFree_v2(address));
            reserved -= block.segment;
            blocks.erase(address);
        }
    }
};

struct NativeCachingAllocator {
    DeviceCachingAllocator *device = nullptr;

    virtual double getMemoryFraction(signed char) { return double(device->cap) / (80 * GIB); }

    // It crashes before `set_up`, as PyTorch's may.
    virtual void attachAllocatorTraceTracker(std::function<void(const Entry &)> tracker) {
        std::lock_guard lock(device->mutex);
        device->trackers.push_back(tracker);
    }
};

static NativeCachingAllocator allocator;
}

using c10::cuda::CUDACachingAllocator::Native::allocator;
static CUcontext context;

extern "C" {
void set_up() {
    context = use_device(0);
    allocate(4 * MIB);
    allocator.device = new c10::cuda::CUDACachingAllocator::Native::DeviceCachingAllocator;
}

void *tensor(size_t size, uintptr_t stream, unsigned pool) {
    CHECK(cuCtxSetCurrent(context));
    allocator.device->pool = {pool, 0};
    return allocator.device->malloc(size, (CUstream_st *)stream);
}

void drop(size_t address, bool pending) { allocator.device->free(address, pending); }
void empty_cache() { allocator.device->release(); }
void set_cap(size_t bytes) { allocator.device->cap = bytes; }
// The next segment comes unseen, as when another thread is still attaching to the allocator.
void take_segment_early() { allocator.device->spare = allocate(2 * MIB); }
void host_tensor() { c10::reportMemoryUsageToProfiler(&context, 64, 64, 0, {0, -1}); }

bool configure(const char *settings) try {
    c10::CachingAllocator::AcceleratorAllocatorConfig().parseArgs(settings);
    return true;
} catch (int) {
    return false;
}
}
