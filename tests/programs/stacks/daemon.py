"""Exits while a daemon thread is stopped in the agent: at its state, or most likely among its many frames."""

import ctypes
import sys
import threading

cuda, working = ctypes.CDLL("libcuda.so.1"), threading.Event()


def work(depth):
    if depth:
        return work(depth - 1)
    address = ctypes.c_uint64()
    cuda.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0)
    for count in range(sys.maxsize):
        cuda.cuMemAllocAsync(ctypes.byref(address), ctypes.c_size_t(512), None)
        cuda.cuMemFreeAsync(address, None)
        if count == 10:
            working.set()


thread = threading.Thread(target=work, args=[800], daemon=True)
thread.start()
working.wait()
ctypes.CDLL(None).stall(ctypes.c_ulong(thread.ident), sys.argv[1] == "state")
