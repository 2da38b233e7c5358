// What kernels.py times: prints the median nanoseconds of each kind of launch.
#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "../examples/check.h"

__global__ void nothing() {}

__global__ void churn(int rounds) {
    for (int round = 0; round < rounds; round++) {
        volatile char *block = (char *)malloc(64);
        if (block) *block = 1;
        free((void *)block);
    }
}

template <class Work> void time(const char *name, int samples, int launches, int pause_ms, Work work) {
    std::vector<long> times;
    for (int sample = 0; sample <= samples; sample++) {
        std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
        auto start = std::chrono::steady_clock::now();
        for (int launch = 0; launch < launches; launch++) work();
        // Many launches are timed as the host pays for them, and a single one until it is done.
        if (launches == 1) CHECK(cudaDeviceSynchronize());
        times.push_back((std::chrono::steady_clock::now() - start).count() / launches);
        CHECK(cudaDeviceSynchronize());
    }
    std::sort(times.begin() + 1, times.end());
    printf("%s: %ld\n", name, times[1 + samples / 2]);
}

int main() {
    CHECK(cudaSetDevice(0));
    time("a launch", 101, 500, 0, [] { nothing<<<1, 1>>>(); });
    time("32 threads, 100 mallocs and frees each", 11, 1, 0, [] { churn<<<1, 32>>>(100); });
    time("65,536 threads, one malloc and free each", 31, 1, 40, [] { churn<<<256, 256>>>(1); });
    time("the same with no pause for the recorder", 21, 1, 0, [] { churn<<<256, 256>>>(1); });
}
