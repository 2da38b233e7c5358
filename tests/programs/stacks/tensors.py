"""Uses the stand-in PyTorch in the folder given, which is loaded outside the global scope as the real one is."""

import ctypes
import os
import sys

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
else:
    blas.multiply()  # product
    assert autograd.backward() == 7  # pass
