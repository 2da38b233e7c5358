// cuPointerGetAttribute, for the device alone. The stand-in does not ask which card has an address.
#include <sys/mman.h>

#include "internal.h"

int cuPointerGetAttribute(void *data, int attribute, CUdeviceptr address) {
    int is_host_memory = msync((void *)(address & ~4095ull), 1, MS_ASYNC) == 0;
    if (attribute != 9 || is_host_memory || !current) return INVALID_VALUE;
    *(int *)data = current->device;
    return OK;
}
