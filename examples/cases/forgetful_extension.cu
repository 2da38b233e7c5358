// The library of forgetful_extension.py: nvcc -g -shared -Xcompiler -fPIC forgetful_extension.cu -o extension.so
#include "../check.h"

extern "C" void smooth(void *data, bool frees) {
    void *scratch;
    CHECK(cudaMalloc(&scratch, 2 * MIB));
    CHECK(cudaMemcpy(scratch, data, 2 * MIB, cudaMemcpyDeviceToDevice));
    if (frees) CHECK(cudaFree(scratch));
}
