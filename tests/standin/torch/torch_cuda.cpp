// A stand-in libtorch_cuda.so, whose matrix product takes a result and a workspace of the same size.
#include "torch.h"

namespace at::cuda {
void *getCurrentCUDABlasHandle() {
    static void *workspace = tensor(32 << 20, 0, 0);
    return workspace;
}
}

extern "C" void multiply() {
    tensor(32 << 20, 0, 0);
    at::cuda::getCurrentCUDABlasHandle();
}
