// Four workers each pay for a context and then sleep, as data loaders that touch CUDA do. One more child is
// forked after the parent's first CUDA call, and uses none.
#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"

void work() {
    CHECK(cudaFree(nullptr));
    sleep(3);
}

int main() {
    for (int worker = 0; worker < 4; worker++)
        if (fork() == 0) return work(), 0;

    void *batch;
    CHECK(cudaMalloc(&batch, 32 * MIB));
    if (fork() == 0) _exit(0);
    int failed = 0;
    for (int status; wait(&status) > 0;) failed |= status;
    return failed != 0;
}
