// What the files of the stand-in libcuda.so.1 share. It has two 80 GiB cards, whose addresses lead nowhere.
#pragma once
#include <pthread.h>

#include "../standin.h"

#define DEVICES 2
#define CARD_SIZE (80 * GIB)
#define CONTEXT_SIZE (526 * MIB)
#define PAGE (2 * MIB)

struct Context { int device, active, retained; size_t overhead; };
struct Stream { CUcontext context; CUgraph capture; };

#pragma GCC visibility push(hidden)
extern pthread_mutex_t driver_lock;
extern __thread CUcontext current;

static inline void unlock_driver(int *unused) { (void)unused; pthread_mutex_unlock(&driver_lock); }
#define LOCKED __attribute__((cleanup(unlock_driver))) int locked_ = pthread_mutex_lock(&driver_lock)

static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
static inline int is_created(CUstream stream) { return (uintptr_t)stream > 2; }

// These need the lock.
int take_memory(int device, int64_t bytes);
void release_blocks_of(CUcontext context);
int free_pool_block(CUdeviceptr address);
int capture_alloc(CUgraph graph, CUdeviceptr *out, size_t size);
int capture_free(CUgraph graph, CUdeviceptr address);
#pragma GCC visibility pop
