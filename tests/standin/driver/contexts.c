// Devices, contexts and streams, and the figures that the stand-in NVML reads.
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "internal.h"

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
__thread CUcontext current;
static __thread CUcontext below[8];
static __thread int depth;
static struct Context primary[DEVICES];
static size_t used[DEVICES];

// CUDA_VISIBLE_DEVICES=1 swaps the two cards.
static int card_of(int device) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && *visible == '1' ? 1 - device : device;
}

int take_memory(int device, int64_t bytes) {
    if (bytes > 0 && (size_t)bytes > CARD_SIZE - used[device]) return OUT_OF_MEMORY;
    used[device] += bytes;
    const char *folder = getenv("STANDIN_NVML");
    if (folder && bytes) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d.%d", folder, card_of(device), getpid());
        int file = open(path, O_WRONLY | O_CREAT, 0600);
        if (write(file, &used[device], sizeof(size_t)) < 0) abort();
        close(file);
    }
    return OK;
}

static void before_fork(void) { pthread_mutex_lock(&driver_lock); }
static void in_parent(void) { pthread_mutex_unlock(&driver_lock); }

// Unlike the real driver it works in a forked child, so that tests can see the agent start afresh.
static void in_child(void) {
    for (int device = 0; device < DEVICES; device++) release_blocks_of(&primary[device]);
    memset(primary, 0, sizeof primary);
    memset(used, 0, sizeof used);
    current = NULL;
    pthread_mutex_unlock(&driver_lock);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }

int cuInit(unsigned flags) {
    const char *tool = getenv("CUDA_INJECTION64_PATH");
    if (tool) ((int (*)(void))dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))();
    return getenv("STANDIN_NO_DEVICE") ? 100 : OK;
}

int cuDriverGetVersion(int *out) { return *out = 13000, OK; }
int cuDeviceGetCount(int *out) { return *out = DEVICES, OK; }
int cuDeviceGet(int *out, int ordinal) { return *out = ordinal, OK; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Stand-in GPU"), OK; }
int cuDeviceTotalMem_v2(size_t *out, int device) { return *out = CARD_SIZE, device < DEVICES ? OK : INVALID_VALUE; }
int cuDeviceGetUuid_v2(char *out, int device) { return memset(out, 0xa0 + card_of(device), 16), OK; }

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    if (!current) return INVALID_CONTEXT;
    LOCKED;
    *total = CARD_SIZE;
    *free = CARD_SIZE - used[current->device];
    return OK;
}

static int activate(CUcontext context, int device) {
    *context = (struct Context){device, 1, context->retained, CONTEXT_SIZE};
    return take_memory(device, CONTEXT_SIZE);
}

static int deactivate(CUcontext context) {
    if (!context->active) return OK;
    release_blocks_of(context);
    context->active = 0;
    return take_memory(context->device, -context->overhead);
}

static __thread void (*after_context)(void);
void standin_after_context(void (*linger)(void)) { after_context = linger; }

static int end_context(CUcontext context, int only_if_last) {
    int result;
    {
        LOCKED;
        if (only_if_last && --context->retained) return OK;
        result = deactivate(context);
    }
    if (after_context) after_context();
    return result;
}

// Like the real driver, it may give a new context the handle of an old one.
static CUcontext destroyed;

int cuCtxCreate_v2(CUcontext *out, unsigned flags, int device) {
    LOCKED;
    current = *out = destroyed && !destroyed->active ? destroyed : calloc(1, sizeof **out);
    return activate(*out, device);
}

int cuCtxDestroy_v2(CUcontext context) {
    if (current == context) current = NULL;
    return end_context(destroyed = context, 0);
}

int cuDevicePrimaryCtxRetain(CUcontext *out, int device) {
    LOCKED;
    *out = &primary[device];
    primary[device].retained++;
    return primary[device].active ? OK : activate(*out, device);
}

int cuDevicePrimaryCtxRelease_v2(int device) { return end_context(&primary[device], 1); }
int cuDevicePrimaryCtxReset_v2(int device) { return end_context(&primary[device], 0); }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *flags = 0, *active = primary[device].active, OK; }

int cuCtxSetCurrent(CUcontext context) { return current = context, OK; }
int cuCtxGetCurrent(CUcontext *out) { return *out = current, OK; }
int cuCtxGetDevice(int *out) { return current ? *out = current->device, OK : INVALID_CONTEXT; }
int cuCtxPushCurrent_v2(CUcontext context) { return below[depth++] = current, current = context, OK; }
int cuCtxPopCurrent_v2(CUcontext *out) { return *out = current, current = below[--depth], OK; }

int cuStreamCreate(CUstream *out, unsigned flags) {
    *out = calloc(1, sizeof **out);
    (*out)->context = current;
    return OK;
}

int cuStreamGetCtx(CUstream stream, CUcontext *out) { return *out = is_created(stream) ? stream->context : current, OK; }
