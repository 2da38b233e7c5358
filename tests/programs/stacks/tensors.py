"""Uses the stand-in PyTorch in the folder given, which is loaded outside the global scope as the real one is."""

import _ctypes
import ctypes
import os
import signal
import socket
import sys
import threading

MIB = 1 << 20
folder, scenario = sys.argv[1:]
names = ["c10_cuda", "torch_cpu", "torch_cuda"]
torch, autograd, blas = (ctypes.CDLL(f"{folder}/lib{name}.so") for name in names)
torch.tensor.restype = ctypes.c_size_t
torch.tensor.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_uint]
torch.drop.argtypes = [ctypes.c_size_t, ctypes.c_bool]
torch.set_cap.argtypes = [ctypes.c_size_t]
torch.configure.restype = ctypes.c_bool
assert not torch.configure(b"")
assert torch.configure(b"max_split_size_mb:64")
torch.set_up()

if scenario == "life":
    torch.set_cap(20 * MIB)
    kept = torch.tensor(1000, 0, 0)  # first
    torch.host_tensor()
    torch.drop(torch.tensor(5 * MIB, 0x70, 9), False)
    torch.drop(torch.tensor(7 * MIB, 0, 0), True)
    assert not torch.tensor(30 * MIB, 0x70, 0)  # refused
    torch.drop(torch.tensor(3 * MIB, 0, 0), False)
    torch.empty_cache()
    torch.drop(torch.tensor(MIB, 0, 0), True)
    assert torch.profiler_reports() == 11
    if os.fork() == 0:
        torch.drop(kept, False)
        os._exit(0)
    os.wait()
elif scenario == "refused at once":
    torch.set_cap(20 * MIB)
    assert not torch.tensor(30 * MIB, 0, 0)
elif scenario == "unseen segment":
    torch.take_segment_early()
    torch.drop(torch.tensor(1000, 0, 0), True)
    torch.empty_cache()
elif scenario == "unload":
    assert autograd.backward() == 7
    _ctypes.dlclose(autograd._handle)
    # On a thread that has run no pass, the agent asks that library for the current node.
    worker = threading.Thread(target=torch.tensor, args=(1000, 0, 0))
    worker.start()
    worker.join()
elif scenario.endswith("obstacle.so"):
    # A constructor holds the loader's lock throughout, as one would that waits for the allocator's.
    set_cap, multiply = torch.set_cap, blas.multiply
    ours, theirs = socket.socketpair()
    os.dup2(theirs.fileno(), 100)
    threading.Thread(target=ctypes.CDLL(None).dlopen, args=(scenario.encode(), os.RTLD_NOW)).start()
    ours.recv(1)
    signal.alarm(120)
    set_cap(20 * MIB)
    torch.drop(torch.tensor(1000, 0, 0), False)  # obstructed
    assert not torch.tensor(30 * MIB, 0, 0)
    set_cap(80 << 30)
    multiply()
    ours.send(b".")
else:
    blas.multiply()  # product
    assert autograd.backward() == 7  # pass
