// Allocates and frees sizes from 1 B to 16 MiB at random, and says how far the card's free memory fell.
// Usage: random_sizes [SEED]
#include <cmath>
#include <random>
#include <vector>

#include "../check.h"

int main(int argc, char **argv) {
    std::mt19937 random(argc > 1 ? atoi(argv[1]) : 1);
    size_t before, after, total;
    CHECK(cudaMemGetInfo(&before, &total));
    std::vector<void *> live;
    for (int step = 0; step < 6000; step++) {
        if (live.empty() || random() % 100 < (step < 4000 ? 70 : 25)) {
            size_t size = std::exp2(std::uniform_real_distribution<>(0, 24)(random));
            CHECK(cudaMalloc(&live.emplace_back(), size));
        } else {
            std::swap(live[random() % live.size()], live.back());
            CHECK(cudaFree(live.back()));
            live.pop_back();
        }
    }
    CHECK(cudaMemGetInfo(&after, &total));
    printf("live: %zu\ndrop: %zu\n", live.size(), before - after);
}
