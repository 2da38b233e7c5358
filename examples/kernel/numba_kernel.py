"""A Numba kernel that is linked with device code that allocates. With an argument, it is linked by LTO."""

import sys

import numpy
from numba import cuda

# Numba's compiler asks for this name, which recent NumPy has dropped.
vars(numpy).setdefault("row_stack", numpy.vstack)

SOURCE = r"""
extern "C" __device__ int running_sum(long long *sum, int id) {
    int count = 1 + id % 40;
    volatile int *terms = new int[count];
    for (int i = 0; i < count; i++) terms[i] = i + (i ? terms[i - 1] : id);
    *sum = terms[count - 1];
    delete[] terms;
    return 0;
}
"""

running_sum = cuda.declare_device("running_sum", "int64(int32)", link=cuda.CUSource(SOURCE))


@cuda.jit(lto=len(sys.argv) > 1)
def running_sums(sums: numpy.ndarray) -> None:
    thread = cuda.grid(1)
    sums[thread] = running_sum(thread)


sums = cuda.device_array(1024, dtype=numpy.int64)
running_sums[8, 128](sums)
print(f"total: {sums.copy_to_host().sum()}\nmallocs: {sums.size}")
