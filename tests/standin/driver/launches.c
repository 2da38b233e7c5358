// Launches, and the limits and attributes around them, on a card like an H100. A kernel named `deep`
// has a local array of 32 KiB, and one named `heavy` has 128 registers.
#include <string.h>

#include "modules.h"

#define MULTIPROCESSORS 132
#define THREADS 2048
#define SHARED (228 * KIB)

static struct Limits { CUcontext context; size_t stack, heap, heap_taken; } limits[64];

static struct Limits *limits_here(void) {
    struct Limits *own = limits;
    while (own->context && own->context != current) own++;
    // A context that has only its own memory is new, or has been reset.
    if (!own->context || (own->heap_taken && current->overhead < CONTEXT_SIZE + own->heap)) *own = (struct Limits){current, KIB, 8 * MIB};
    return own;
}

static void take(int64_t bytes) { current->overhead += bytes, take_memory(current->device, bytes); }
static void resize_stack(size_t size) { take((size - limits_here()->stack) * MULTIPROCESSORS * THREADS), limits_here()->stack = size; }

int cuCtxGetLimit(size_t *out, int limit) { LOCKED; return *out = limit == HEAP_SIZE ? limits_here()->heap : limits_here()->stack, OK; }
int cuCtxSetLimit(int limit, size_t value) { LOCKED; return limit == HEAP_SIZE ? (void)(limits_here()->heap = value) : resize_stack(value), OK; }

// STANDIN_MIXED makes the second card an older one.
int cuDeviceGetAttribute(int *out, int attribute, int device) {
    int values[] = {[16] = MULTIPROCESSORS, [39] = THREADS, [75] = device && getenv("STANDIN_MIXED") ? 8 : 9, [82] = 65536, [106] = 32};
    return attribute > 106 ? INVALID_VALUE : (*out = values[attribute], OK);
}

static int registers(CUfunction function) { return strcmp(function->name, "heavy") ? 24 : 128; }
static size_t local_size(CUfunction function) { return strcmp(function->name, "deep") ? 0 : 32 * KIB; }

int cuFuncGetAttribute(int *out, int attribute, CUfunction function) {
    int values[] = {[1] = 400, [3] = local_size(function), [4] = registers(function), [MAX_DYNAMIC_SHARED] = function->max_dynamic_shared};
    return *out = values[attribute], OK;
}

int cuFuncSetAttribute(CUfunction function, int attribute, int value) { return function->max_dynamic_shared = value, OK; }

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out, CUfunction function, int threads, size_t shared) {
    int bounds[] = {THREADS / threads, 65536 / registers(function) / threads, SHARED / (shared + 2 * KIB)};
    *out = 32;
    for (int i = 0; i < 3; i++) *out = bounds[i] < *out ? bounds[i] : *out;
    return OK;
}

int cuLaunchKernelEx(const LaunchConfig *config, CUfunction function, void **params, void **extra) {
    LOCKED;
    if (!function || !current) return INVALID_VALUE;
    function = in_context(function);
    if (config->shared > function->max_dynamic_shared || !config->block[0]) return INVALID_VALUE;
    if (is_created(config->stream) && config->stream->capture) return capture_kernel(config->stream->capture, config, function);
    struct Limits *own = limits_here();
    if (local_size(function) > own->stack) resize_stack(local_size(function));
    int calls_heap = !strcmp(function->name, "grow") || !strcmp(function->name, "replace");
    if (calls_heap && !own->heap_taken) take(own->heap + PAGE), own->heap_taken = 1;
    return OK;
}

int cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y, unsigned z, unsigned shared, CUstream stream, void **params, void **extra) {
    return cuLaunchKernelEx(&(LaunchConfig){{gx, gy, gz}, {x, y, z}, shared, stream}, function, params, extra);
}
