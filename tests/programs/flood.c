// Allocates and frees as fast as it can, in several processes. Usage: flood PROCESSES PAIRS
// Each prints its nanoseconds for a pair, and its resident KiB after a quarter of the pairs and at the end.
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "standin.h"

static long resident_kib(void) {
    long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    EXPECT(1, fscanf(sizes, "%*d %ld", &pages));
    fclose(sizes);
    return pages * 4;
}

static void flood(long pairs) {
    CUdeviceptr live[64];
    struct timespec start, end;
    long early = 0;
    use_device(0);
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < pairs + 64; i++) {
        if (i >= 64) CHECK(cuMemFreeAsync(live[i % 64], NULL));
        if (i < pairs) CHECK(cuMemAllocAsync(&live[i % 64], 512 << i % 7, NULL));
        if (i == pairs / 4) early = resident_kib();
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld %ld %ld\n", ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / pairs, early, resident_kib());
}

int main(int argc, char **argv) {
    int failed = 0;
    for (int process = 0; process < atoi(argv[1]); process++)
        if (fork() == 0) return flood(atol(argv[2])), 0;
    for (int status; wait(&status) > 0;) failed |= status;
    return failed != 0;
}
