// The stand-in's modules and launches. No kernel runs: host threads play the GPU's.
#pragma once
#include "standin.h"

typedef struct Module *CUmodule, *CUlibrary;
typedef struct Function *CUfunction;
typedef struct { unsigned grid[3], block[3], shared; CUstream stream; void *attributes; unsigned count; } LaunchConfig;

enum { STACK_SIZE, HEAP_SIZE = 2, MAX_DYNAMIC_SHARED = 8, INVALID_IMAGE = 200 };

int cuModuleLoad(CUmodule *out, const char *path);
int cuModuleLoadData(CUmodule *out, const void *image);
int cuModuleUnload(CUmodule module);
int cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name);
int cuLibraryLoadData(CUlibrary *out, const void *image, void *, void *, unsigned, void *, void *, unsigned);
int cuLibraryGetKernel(CUfunction *out, CUlibrary library, const char *name);
int cuFuncSetAttribute(CUfunction function, int attribute, int value);
int cuCtxSetLimit(int limit, size_t value);
int cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared, CUstream, void **, void **);
int cuLaunchKernelEx(const LaunchConfig *config, CUfunction function, void **params, void **extra);

// Not the driver's. The pointer that the last load was given.
const void *standin_loaded_image(void);

// A thread of a launched kernel, which has reached `function`. Its calls do what the wrapper's do.
typedef struct { CUfunction kernel; const char *function; uint64_t block; unsigned thread; } GpuThread;
void standin_gpu_malloc(GpuThread thread, size_t size, uint64_t result);
void standin_gpu_free(GpuThread thread, uint64_t address);
// The thread dies in its next call, with only this many words of its slot written.
void standin_gpu_fault(int words);
