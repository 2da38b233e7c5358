// With a number of threads, prints the median nanoseconds of a stream-ordered allocation and its free. A second
// argument is nanoseconds to spin for in each pair, which shows what any delay costs threads that queue for the driver.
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

void spin(int nanos) {
    if (!nanos) return;
    for (auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(nanos); std::chrono::steady_clock::now() < end;) {}
}

// With several threads it is the wall time for each pair made, since the driver lets one thread in at a time.
double pairs(int threads, int delay) {
    const int batches = threads == 1 ? 25 : 7, count = threads == 1 ? 8000 : 16000;
    std::vector<cudaStream_t> streams(threads);
    for (auto &stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    auto work = [=](cudaStream_t stream) {
        void *block;
        for (int i = 0; i < count / threads; i++) {
            CHECK(cudaMallocAsync(&block, 4 * KIB, stream));
            spin(delay / 2);
            CHECK(cudaFreeAsync(block, stream));
            spin(delay / 2);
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
    if (argc > 1) {
        printf("cudaMallocAsync + free, threads %s: %f\n", argv[1], pairs(atoi(argv[1]), argc > 2 ? atoi(argv[2]) : 0));
        return 0;
    }
    void *block;
    CHECK(cudaMalloc(&block, KIB));
    nothing<<<1, 32>>>();
    CHECK(cudaDeviceSynchronize());
    printf("clock: %ld\n", std::chrono::steady_clock::now().time_since_epoch().count());
}
