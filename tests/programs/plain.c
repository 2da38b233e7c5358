// Plain allocations, a scenario to an argument.
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "standin.h"

static CUcontext context;

static void churn(void) {
    int rounds[] = {1, 2, 3, 4, 1, 2, 1};
    CUdeviceptr buffers[4];
    for (int round = 0; round < 7; round++) {
        for (int i = 0; i < rounds[round]; i++) buffers[i] = allocate(8 * KIB);
        for (int i = 0; i < rounds[round]; i++) CHECK(cuMemFree_v2(buffers[i]));
    }
}

static void strand(void) {
    static CUdeviceptr blocks[8192];
    for (int i = 0; i < 8192; i++) blocks[i] = allocate(64 * KIB);
    for (int i = 0; i < 8192; i++)
        if (i % 32) CHECK(cuMemFree_v2(blocks[i]));
}

static void *reuse(void *rounds) {
    CHECK(cuCtxSetCurrent(context));
    for (long i = 0; i < (long)rounds; i++) CHECK(cuMemFree_v2(allocate(4 * KIB)));
    return NULL;
}

static void threads(long count, long rounds) {
    pthread_t thread[count];
    for (int i = 0; i < count; i++) pthread_create(&thread[i], NULL, reuse, (void *)rounds);
    for (int i = 0; i < count; i++) pthread_join(thread[i], NULL);
}

static void failures(void) {
    CUdeviceptr kept = allocate(MIB), freed = allocate(4 * MIB), refused;
    EXPECT(OUT_OF_MEMORY, cuMemAlloc_v2(&refused, 160 * GIB));
    CHECK(cuMemFree_v2(0));
    CHECK(cuMemFree_v2(freed));
    EXPECT(INVALID_VALUE, cuMemFree_v2(freed));
    EXPECT(INVALID_VALUE, cuMemFree_v2(kept + 512));
}

static void *free_slowly(void *address) {
    CHECK(cuCtxSetCurrent(context));
    standin_slow_free(300, 1);
    cuMemFree_v2((CUdeviceptr)address);
    return NULL;
}

// This thread is given the address of a free that has yet to return; an interior pointer's fails.
static void overtake(CUdeviceptr offset) {
    CUdeviceptr first = allocate(4 * MIB);
    pthread_t thread;
    pthread_create(&thread, NULL, free_slowly, (void *)(first + offset));
    usleep(150000);
    allocate(4 * MIB);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    context = use_device(0);
    if (!strcmp(argv[1], "churn")) churn();
    if (!strcmp(argv[1], "strand")) strand();
    if (!strcmp(argv[1], "threads")) threads(atol(argv[2]), atol(argv[3]));
    if (!strcmp(argv[1], "failures")) failures();
    if (!strcmp(argv[1], "overtake")) overtake(atol(argv[2]));
}
