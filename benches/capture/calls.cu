// With a number of threads, prints the median nanoseconds of a stream-ordered allocation and its free.
// Without, prints the clock once a first allocation and launch are done.
#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "../../examples/check.h"

__global__ void nothing() {}

template <class Batch> double median_nanos(int batches, int operations, Batch batch) {
    std::vector<double> times;
    for (int i = 0; i < batches; i++) {
        auto start = std::chrono::steady_clock::now();
        batch();
        times.push_back(std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2] / operations;
}

// With several threads it is the wall time for each pair made, since the driver lets one thread in at a time.
double pairs(int threads) {
    const int batches = threads == 1 ? 61 : 9, count = threads == 1 ? 8000 : 4000;
    std::vector<cudaStream_t> streams(threads);
    for (auto &stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    auto work = [=](cudaStream_t stream) {
        void *block;
        for (int i = 0; i < count / threads; i++) {
            CHECK(cudaMallocAsync(&block, 4 * KIB, stream));
            CHECK(cudaFreeAsync(block, stream));
        }
    };
    return median_nanos(batches, count, [&] {
        if (threads == 1) return work(streams[0]);
        std::vector<std::thread> running;
        for (auto stream : streams) running.emplace_back(work, stream);
        for (auto &thread : running) thread.join();
    });
}

int main(int argc, char **argv) {
    if (argc > 1) return printf("cudaMallocAsync + free, threads %s: %f\n", argv[1], pairs(atoi(argv[1]))), 0;
    void *block;
    CHECK(cudaMalloc(&block, KIB));
    nothing<<<1, 32>>>();
    CHECK(cudaDeviceSynchronize());
    printf("clock: %ld\n", std::chrono::steady_clock::now().time_since_epoch().count());
}
