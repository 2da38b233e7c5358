// Dies of SIGKILL, as a job that the scheduler or the kernel kills does, after 1,000 allocations.
#include <csignal>

#include "../check.h"

int main() {
    void *block;
    for (int i = 0; i < 1000; i++) CHECK(cudaMalloc(&block, 64 * KIB));
    raise(SIGKILL);
}
