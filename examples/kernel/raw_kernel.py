"""A CuPy RawKernel, compiled by NVRTC, whose threads allocate."""

import cupy

SOURCE = r"""
extern "C" __global__ void running_sums(long long *sums) {
    int id = blockIdx.x * blockDim.x + threadIdx.x, count = 1 + id % 40;
    volatile int *terms = new int[count];
    for (int i = 0; i < count; i++) terms[i] = i + (i ? terms[i - 1] : id);
    sums[id] = terms[count - 1];
    delete[] terms;
}
"""

sums = cupy.zeros(1024, dtype=cupy.int64)
cupy.RawKernel(SOURCE, "running_sums")((8,), (128,), (sums,))
print(f"total: {sums.get().sum()}\nmallocs: {sums.size}")
