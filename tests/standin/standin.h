// The part of the driver API that the stand-in has, for the stand-in itself and the test programs.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef uint64_t CUdeviceptr;
typedef struct Context *CUcontext;
typedef struct Stream *CUstream;
typedef struct Pool *CUmemoryPool;
typedef struct Graph *CUgraph, *CUgraphExec;
typedef struct { int type, handle_types, location_type, location_id; char rest[72]; } Placement;

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 201, NOT_FOUND = 500, CAPTURE_UNSUPPORTED = 900 };
enum { POOL_RELEASE_THRESHOLD = 4, POOL_RESERVED = 5 };
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

int cuInit(unsigned flags);
int cuGetProcAddress(const char *name, void **found, int version, uint64_t flags);
int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status);
int cuCtxCreate_v2(CUcontext *out, unsigned flags, int device);
int cuCtxDestroy_v2(CUcontext context);
int cuCtxSetCurrent(CUcontext context);
int cuCtxGetCurrent(CUcontext *out);
int cuCtxSynchronize(void);
int cuDevicePrimaryCtxRetain(CUcontext *out, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset_v2(int device);
int cuStreamCreate(CUstream *out, unsigned flags);

int cuMemAlloc_v2(CUdeviceptr *out, size_t size);
int cuMemAllocPitch_v2(CUdeviceptr *out, size_t *pitch, size_t width, size_t height, unsigned element);
int cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags);
int cuMemFree_v2(CUdeviceptr address);
int cuMemHostAlloc(void **out, size_t size, unsigned flags);
int cuMemFreeHost(void *address);
int cuMemHostRegister_v2(void *address, size_t size, unsigned flags);
int cuMemHostUnregister(void *address);
int cuMemGetInfo_v2(size_t *free, size_t *total);

int cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream stream);
int cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool pool, CUstream stream);
int cuMemFreeAsync(CUdeviceptr address, CUstream stream);
int cuMemPoolCreate(CUmemoryPool *out, const Placement *placement);
int cuDeviceGetDefaultMemPool(CUmemoryPool *out, int device);
int cuMemPoolDestroy(CUmemoryPool pool);
int cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value);
int cuMemPoolTrimTo(CUmemoryPool pool, size_t keep);

int cuMemCreate(uint64_t *out, size_t size, const Placement *placement, uint64_t flags);
int cuMemRelease(uint64_t handle);
int cuMemMap(CUdeviceptr address, size_t size, size_t offset, uint64_t handle, uint64_t flags);
int cuMemUnmap(CUdeviceptr address, size_t size);

int cuStreamBeginCapture_v2(CUstream stream, int mode);
int cuStreamEndCapture(CUstream stream, CUgraph *out);
int cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, uint64_t flags);
int cuGraphLaunch(CUgraphExec graph, CUstream stream);

// Not the driver's: makes this thread's next free take that long, after or before it gives the memory up.
void standin_slow_free(unsigned milliseconds, int memory_goes_first);
// Nor this: runs `linger` when this thread has ended a context, before the call returns.
void standin_after_context(void (*linger)(void));

#define EXPECT(expected, call) do { \
    int result_ = (call); \
    if (result_ != (expected)) { fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, result_); exit(70); } \
} while (0)
#define CHECK(call) EXPECT(OK, call)

// Starts the driver and makes a device's primary context current, as the CUDA runtime would.
static inline CUcontext use_device(int device) {
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    return context;
}

static inline CUdeviceptr allocate(size_t size) {
    CUdeviceptr address;
    CHECK(cuMemAlloc_v2(&address, size));
    return address;
}
