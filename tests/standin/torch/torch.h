// What the agent relies on in PyTorch, under the same mangled names and with the same layouts.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

struct CUstream_st;

namespace c10 {
struct Device { int8_t type, index; };
struct GatheredContext {};
void reportMemoryUsageToProfiler(void *address, long change, size_t allocated, size_t reserved, Device device);
void reportOutOfMemoryToProfiler(long size, size_t allocated, size_t reserved, Device device);

namespace CachingAllocator {
struct AcceleratorAllocatorConfig { void parseArgs(const std::string &settings); };
}

namespace CachingDeviceAllocator {
struct TraceEntry {
    enum Action { ALLOC, FREE_REQUESTED, FREE_COMPLETED, SEGMENT_ALLOC, SEGMENT_FREE, OOM = 8 } action;
    int8_t device;
    size_t address;
    std::shared_ptr<GatheredContext> context;
    void *stream;
    size_t size;
    std::pair<unsigned long long, unsigned long long> pool;
    uint64_t ticks = __builtin_ia32_rdtsc();
};
}
}

extern "C" void *tensor(size_t size, uintptr_t stream, unsigned pool);
