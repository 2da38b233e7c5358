// Calls the driver by its names, from a constructor too, in a library or the executable. With WEAK it may lack one.
#include "standin.h"

#ifdef WEAK
#pragma weak cuInit
#pragma weak cuDevicePrimaryCtxRetain
#pragma weak cuCtxSetCurrent
#pragma weak cuMemAlloc_v2
#endif

static typeof(cuMemAlloc_v2) *volatile kept = cuMemAlloc_v2;

__attribute__((constructor)) static void early(void) {
    if (kept) use_device(0), allocate(KIB);
}

int start(void) {
    CUdeviceptr address;
    return kept ? kept(&address, 2 * KIB) : puts("no driver") < 0;
}

int main(void) { return start(); }
