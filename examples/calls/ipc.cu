// A child opens its parent's 64 MiB block, which must count once, and allocates 4 MiB of its own.
#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"

int main() {
    int channel[2], status;
    cudaIpcMemHandle_t handle;
    void *shared, *own;
    CHECK(pipe(channel));
    if (fork() == 0) {
        CHECK(read(channel[0], &handle, sizeof handle) != sizeof handle);
        CHECK(cudaIpcOpenMemHandle(&shared, handle, cudaIpcMemLazyEnablePeerAccess));
        CHECK(cudaMalloc(&own, 4 * MIB));
        CHECK(cudaMemcpy(own, shared, 4 * MIB, cudaMemcpyDeviceToDevice));
        CHECK(cudaDeviceSynchronize());
        return 0;
    }
    CHECK(cudaMalloc(&shared, 64 * MIB));
    CHECK(cudaIpcGetMemHandle(&handle, shared));
    CHECK(write(channel[1], &handle, sizeof handle) != sizeof handle);
    wait(&status);
    return status != 0;
}
