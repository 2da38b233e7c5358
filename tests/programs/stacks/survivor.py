"""One block is freed by the program, and one by the interpreter's shutdown."""

import ctypes

driver = ctypes.CDLL("libcuda.so.1")
driver.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0)


class Block:
    def __init__(self, size):
        self.address, self.free = ctypes.c_uint64(), driver.cuMemFree_v2
        driver.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(size))

    def __del__(self):
        self.free(self.address)


survivor = Block(4096)
Block(512)
