// Each step captures an allocation into a fresh graph. With an argument, as a control, it captures the free too.
#include "../check.h"

int main(int argc, char **) {
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    for (int step = 0; step < 12; step++) {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        void *scratch;
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        CHECK(cudaMallocAsync(&scratch, 32 * MIB, stream));
        CHECK(cudaMemsetAsync(scratch, 0, 32 * MIB, stream));
        if (argc > 1) CHECK(cudaFreeAsync(scratch, stream));
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&executable, graph));
        CHECK(cudaGraphLaunch(executable, stream));
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaGraphExecDestroy(executable));
        CHECK(cudaGraphDestroy(graph));
    }
}
