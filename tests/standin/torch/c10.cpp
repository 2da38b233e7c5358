// A stand-in libc10.so: the profiler's hooks, which count their calls, and the parser of settings.
#include "torch.h"

static int reports;

void c10::reportMemoryUsageToProfiler(void *, long, size_t, size_t, Device) { reports++; }
void c10::reportOutOfMemoryToProfiler(long, size_t, size_t, Device) { reports++; }

void c10::CachingAllocator::AcceleratorAllocatorConfig::parseArgs(const std::string &settings) {
    if (settings.empty()) throw 1;
}

extern "C" int profiler_reports() { return reports; }
