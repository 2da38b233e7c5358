// Run under the tool, prints the median nanoseconds of each kind of launch, traced and untraced.
//
// Where the heap lies in device memory changes its speed by up to 5%, and differs between processes. So one process
// loads churn.cubin twice, once past the agent, and the two take turns on one heap.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "../../examples/check.h"

struct Variant {
    decltype(&cuLaunchKernel) launch;
    CUfunction nothing, churn;

    Variant(decltype(&cuModuleLoad) load, decltype(&cuLaunchKernel) launch) : launch(launch) {
        CUmodule module;
        CHECK(load(&module, "churn.cubin"));
        CHECK(cuModuleGetFunction(&nothing, module, "nothing") || cuModuleGetFunction(&churn, module, "churn"));
    }

    // As the host pays for it.
    double launch_time() const {
        constexpr int LAUNCHES = 500;
        CHECK(cuCtxSynchronize());
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < LAUNCHES; i++) CHECK(launch(nothing, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
        return (std::chrono::steady_clock::now() - start).count() / LAUNCHES;
    }

    // By the GPU's clock, for each of so many launches in a row.
    double churn_time(int blocks, int threads, int rounds, int launches) const {
        static CUevent start, end;
        if (!start) CHECK(cuEventCreate(&start, 0) || cuEventCreate(&end, 0));
        void *arguments[] = {&rounds};
        CHECK(cuEventRecord(start, nullptr));
        for (int i = 0; i < launches; i++) CHECK(launch(churn, blocks, 1, 1, threads, 1, 1, 0, nullptr, arguments, nullptr));
        float milliseconds;
        CHECK(cuEventRecord(end, nullptr) || cuEventSynchronize(end) || cuEventElapsedTime(&milliseconds, start, end));
        return milliseconds * 1e6 / launches;
    }
};

// The driver's own function. The agent wraps dlsym, but not dlvsym.
template <class Function> Function *unhooked(Function *, const char *name) {
    auto find = (decltype(&dlsym))dlvsym(dlopen("libc.so.6", RTLD_NOW), "dlsym", "GLIBC_2.2.5");
    return (Function *)find(dlopen("libcuda.so.1", RTLD_NOW), name);
}

int main() {
    CHECK(cudaSetDevice(0));
    const Variant traced(cuModuleLoad, cuLaunchKernel);
    const Variant untraced(unhooked(cuModuleLoad, "cuModuleLoad"), unhooked(cuLaunchKernel, "cuLaunchKernel"));
    auto compare = [&](const char *name, int count, std::function<double(const Variant &)> sample) {
        std::vector<double> with, without;
        for (int turn = 0; turn <= count; turn++) with.push_back(sample(traced)), without.push_back(sample(untraced));
        for (auto *times : {&with, &without}) std::sort(times->begin() + 1, times->end());
        printf("%s: %.0f\nuntraced %s: %.0f\n", name, with[1 + count / 2], name, without[1 + count / 2]);
    };
    compare("a launch", 101, [](auto &variant) { return variant.launch_time(); });
    compare("1 thread, 100 mallocs and frees", 5, [](auto &variant) { return variant.churn_time(1, 1, 100, 1); });
    compare("32 threads, 100 each", 5, [](auto &variant) { return variant.churn_time(1, 32, 100, 1); });
    compare("65,536 threads, one each", 61, [](auto &variant) { return variant.churn_time(256, 256, 1, 1); });
    compare("the same, 50 times back to back", 7, [](auto &variant) { return variant.churn_time(256, 256, 1, 50); });
}
