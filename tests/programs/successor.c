// One thread begins a context while the call that ended the last, of the same handle, has yet to return.
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "standin.h"

static int is_primary, joined;
static pthread_t successor;

static CUcontext begin(size_t size) {
    CUcontext context;
    CHECK(is_primary ? cuDevicePrimaryCtxRetain(&context, 0) : cuCtxCreate_v2(&context, 0, 0));
    CHECK(cuCtxSetCurrent(context));
    allocate(size);
    return context;
}

static void *succeed(void *unused) { return begin(6 * MIB); }

static void linger(void) {
    CHECK(pthread_create(&successor, NULL, succeed, NULL));
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    joined = !pthread_timedjoin_np(successor, NULL, &until);
}

int main(int argc, char **argv) {
    is_primary = strcmp(argv[1], "destroy");
    CHECK(cuInit(0));
    CUcontext first = begin(2 * MIB);
    allocate(64 * MIB);
    standin_after_context(linger);
    if (!strcmp(argv[1], "destroy")) CHECK(cuCtxDestroy_v2(first));
    if (!strcmp(argv[1], "release")) CHECK(cuDevicePrimaryCtxRelease_v2(0));
    if (!strcmp(argv[1], "reset")) CHECK(cuDevicePrimaryCtxReset_v2(0));
    if (!joined) pthread_join(successor, NULL);
}
