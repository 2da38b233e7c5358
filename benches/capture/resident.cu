// Prints the KiB that the process holds, early and late in a long run of host calls, and then of in-kernel ones.
#include <cuda.h>

#include <fstream>
#include <string>

#include "../../examples/check.h"

void print_memory(const char *moment) {
    size_t free, total, resident = 0;
    CHECK(cudaDeviceSynchronize() || cudaMemGetInfo(&free, &total));
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word;)
        if (word == "VmRSS:") status >> resident;
    printf("host memory %s: %zu\ndevice memory %s: %zu\n", moment, resident, moment, (total - free) / KIB);
}

// Each path has a stack of its own, so that the agent's tables fill.
__attribute__((noinline)) void pair(int path, int depth) {
    void *block;
    if (!depth) CHECK(cudaMallocAsync(&block, 4 * KIB, nullptr) || cudaFreeAsync(block, nullptr));
    // Code that differs after each call keeps the compiler from merging them.
    else if (path & 1) { pair(path >> 1, depth - 1); asm volatile("nop"); }
    else { pair(path >> 1, depth - 1); asm volatile("nop; nop"); }
}

void pairs(int count) {
    for (int path = 0; path < count; path++) pair(path, 15);
}

CUfunction load_churn() {
    CUmodule module;
    CUfunction churn;
    CHECK(cuModuleLoad(&module, "churn.cubin") || cuModuleGetFunction(&churn, module, "churn"));
    return churn;
}

void launch(CUfunction churn, int launches) {
    int rounds = 1;
    void *arguments[] = {&rounds};
    for (int i = 0; i < launches; i++) CHECK(cuLaunchKernel(churn, 256, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr));
}

int main() {
    pairs(500'000), print_memory("after 1M host calls");
    pairs(4'500'000), print_memory("after 10M");
    CUfunction churn = load_churn();
    launch(churn, 8), print_memory("after 1M in-kernel calls too");
    launch(churn, 374), print_memory("after 50M");
    CUcontext second;
    CHECK(cuCtxCreate(&second, nullptr, 0, 0));
    launch(load_churn(), 8), print_memory("after 1M in a second context");
}
