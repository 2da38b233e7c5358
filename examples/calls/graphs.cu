// Graph allocations, which happen at each launch: captured ones that share an address, and an explicit node.
#include <cstdint>

#include "../check.h"

__global__ void add(int *scratch, int *sum) {
    scratch[0] = 1;
    *sum += scratch[0];
}

int main() {
    cudaStream_t stream;
    cudaGraph_t captured, built;
    cudaGraphExec_t twice, keeps;
    int *sum, *scratch, result;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaMalloc(&sum, sizeof *sum));
    CHECK(cudaMemset(sum, 0, sizeof *sum));
    // With a pool in use, the profiler has something to ask the driver about during the capture.
    CHECK(cudaMallocAsync(&scratch, KIB, stream));
    CHECK(cudaFreeAsync(scratch, stream));

    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 2; i++) {
        CHECK(cudaMallocAsync(&scratch, 16 * MIB, stream));
        add<<<1, 1, 0, stream>>>(scratch, sum);
        CHECK(cudaFreeAsync(scratch, stream));
    }
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiate(&twice, captured));
    for (int launch = 0; launch < 5; launch++) CHECK(cudaGraphLaunch(twice, stream));

    cudaMemAllocNodeParams params = {};
    params.poolProps = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, {cudaMemLocationTypeDevice, 0}};
    params.bytesize = 48 * MIB;
    cudaGraphNode_t node;
    CHECK(cudaGraphCreate(&built, 0));
    CHECK(cudaGraphAddMemAllocNode(&node, built, nullptr, 0, &params));
    CHECK(cudaGraphInstantiate(&keeps, built, cudaGraphInstantiateFlagAutoFreeOnLaunch));
    for (int launch = 0; launch < 3; launch++) CHECK(cudaGraphLaunch(keeps, stream));
    CHECK(cudaFreeAsync(params.dptr, stream));
    CHECK(cudaGraphLaunch(keeps, stream));

    uint64_t reserved;
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost));
    CHECK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &reserved));
    printf("sum: %d\nreserved: %lu\n", result, reserved);
}
