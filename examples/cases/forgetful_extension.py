"""A PyTorch loop calls an extension that forgets its scratch buffer. The control frees it.

python forgetful_extension.py ./extension.so [control]
"""

import ctypes
import sys

import torch

extension = ctypes.CDLL(sys.argv[1])
for _ in range(50):
    batch = torch.ones(1 << 20, device="cuda")
    extension.smooth(ctypes.c_void_p(batch.data_ptr()), ctypes.c_bool("control" in sys.argv))
