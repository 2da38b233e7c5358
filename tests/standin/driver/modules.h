// What the stand-in's files for modules, launches and the GPU share.
#pragma once
#include <elf.h>

#include "../kernels.h"
#include "internal.h"

// A library has one module for each context that has used it, and its functions stand for theirs.
struct Module { char *image; CUcontext context; uint64_t *link; size_t link_size; CUmodule next; CUfunction functions; };
struct Function { CUmodule module; char *name; int max_dynamic_shared; CUfunction next; };

#pragma GCC visibility push(hidden)
// These need the lock.
CUfunction in_context(CUfunction function);
int capture_kernel(CUgraph graph, const LaunchConfig *config, CUfunction function);
// Where a function of a cubin returns to from its first call of `callee`.
uint64_t return_address(CUmodule module, const char *function, const char *callee);
// Host memory that stands for a device address.
void *shadow(CUdeviceptr address);
#pragma GCC visibility pop
