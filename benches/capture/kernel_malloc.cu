// Prints the median nanoseconds of a kernel in which 65,536 threads do nothing but malloc and free.
#include <algorithm>
#include <vector>

#include "../../examples/check.h"

__global__ void malloc_bound() {
    auto *block = static_cast<volatile char *>(malloc(64));
    if (block) *block = 1;
    free(const_cast<char *>(block));
}

int main() {
    cudaEvent_t start, end;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    std::vector<float> times(11);
    for (float &milliseconds : times) {
        CHECK(cudaEventRecord(start));
        malloc_bound<<<256, 256>>>();
        CHECK(cudaEventRecord(end));
        CHECK(cudaEventSynchronize(end));
        CHECK(cudaEventElapsedTime(&milliseconds, start, end));
    }
    std::sort(times.begin(), times.end());
    printf("nanos: %f\n", times[times.size() / 2] * 1e6);
}
