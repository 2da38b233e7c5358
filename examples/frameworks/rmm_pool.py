"""RMM takes a slab for its pool, which is shown as a pool whose inside is not visible."""

import rmm

rmm.reinitialize(pool_allocator=True, initial_pool_size=256 << 20)
buffer = rmm.DeviceBuffer(size=1024)
