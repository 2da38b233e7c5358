"""Allocates from many kinds of frame. Each block's size in KiB is the line that must be its site."""

import asyncio
import ctypes
import sys
import threading

cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)


def here():
    size = sys._getframe(1).f_lineno << 10
    return ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size)


class Größe:
    def __init__(self):
        cuda.cuMemAlloc_v2(*here())


def generator():
    yield cuda.cuMemAlloc_v2(*here())
    yield cuda.cuMemAlloc_v2(*here())


async def coroutine():
    await asyncio.sleep(0)
    cuda.cuMemAlloc_v2(*here())


def 深い(depth):
    return 深い(depth - 1) if depth else cuda.cuMemAlloc_v2(*here())


def threaded():
    cuda.cuCtxSetCurrent(context)
    cuda.cuMemAlloc_v2(*here())


def outlive_the_interpreter():
    cuda.cuCtxSetCurrent(context)
    while True:
        cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(1 << 50))


# Often enough for the interpreter to specialise the call.
for _ in range(100):
    Größe()
list(generator())
asyncio.run(coroutine())
深い(2)
深い(600)
thread = threading.Thread(target=threaded)
thread.start()
thread.join()
sorted([1], key=lambda _: cuda.cuMemAlloc_v2(*here()))

# Each code object is freed before the next is made, which takes its address.
for line in range(100, 150):
    exec(compile("\n" * (line - 1) + "cuda.cuMemAlloc_v2(*here())", f"made{line}.py", "exec"))

threading.Thread(target=outlive_the_interpreter, daemon=True).start()
