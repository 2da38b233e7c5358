// Prints the median nanoseconds of each kind of launch.
#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "../../examples/check.h"

__global__ void nothing() {}

__global__ void churn(int rounds) {
    for (int round = 0; round < rounds; round++) {
        volatile char *block = (char *)malloc(64);
        if (block) *block = 1;
        free((void *)block);
    }
}

template <class Sample> void median(const char *name, int count, Sample sample) {
    sample();
    std::vector<double> times(count);
    std::generate(times.begin(), times.end(), sample);
    std::sort(times.begin(), times.end());
    printf("%s: %.0f\n", name, times[count / 2]);
}

// As the host pays for it.
double launch_time() {
    constexpr int LAUNCHES = 500;
    CHECK(cudaDeviceSynchronize());
    auto start = std::chrono::steady_clock::now();
    for (int launch = 0; launch < LAUNCHES; launch++) nothing<<<1, 1>>>();
    return (std::chrono::steady_clock::now() - start).count() / LAUNCHES;
}

// By the GPU's clock.
double churn_time(int blocks, int threads, int rounds, int pause_ms) {
    static cudaEvent_t start, end;
    if (!start) CHECK(cudaEventCreate(&start) || cudaEventCreate(&end));
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    CHECK(cudaEventRecord(start));
    churn<<<blocks, threads>>>(rounds);
    CHECK(cudaEventRecord(end) || cudaEventSynchronize(end));
    float milliseconds;
    CHECK(cudaEventElapsedTime(&milliseconds, start, end));
    return milliseconds * 1e6;
}

int main() {
    // Where the heap lies in device memory changes its speed by up to 5%, so each round moves it.
    void *ballast;
    CHECK(cudaMalloc(&ballast, (atoi(getenv("ROUND")) + 1) * 2 * MIB));
    median("a launch", 41, launch_time);
    median("1 thread, 100 mallocs and frees", 3, [] { return churn_time(1, 1, 100, 0); });
    median("32 threads, 100 mallocs and frees each", 3, [] { return churn_time(1, 32, 100, 0); });
    median("65,536 threads, one malloc and free each", 11, [] { return churn_time(256, 256, 1, 20); });
    median("the same with no pause for the recorder", 21, [] { return churn_time(256, 256, 1, 0); });
}
