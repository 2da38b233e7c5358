"""CuPy and JAX each take a slab for a tiny array. Both are shown as pools whose inside is not visible."""

import os

os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.05")

import cupy
import jax

small = cupy.zeros(1 << 20)
tiny = jax.numpy.ones(8).block_until_ready()
