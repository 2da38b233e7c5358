// A stand-in libnvidia-ml.so.1. Each process of the stand-in driver keeps its figure in a file
// named CARD.PID in the folder $STANDIN_NVML. With $STANDIN_FOREIGN_PIDS, pids are a container's host's.
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "standin.h"

struct Memory { unsigned version; uint64_t total, reserved, free, used; };
struct Process { unsigned pid; uint64_t used; unsigned instance, compute_instance; };
enum { UNINITIALIZED = 1, INSUFFICIENT_SIZE = 7 };

int nvmlInit_v2(void) { return getenv("STANDIN_NVML") ? OK : UNINITIALIZED; }
int nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }
int nvmlShutdown(void) { return OK; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return snprintf(out, size, "580.0"), OK; }
int nvmlDeviceGetHandleByUUID(const char *uuid, intptr_t *out) { return *out = 1 + (uuid[5] == '1'), OK; }

static unsigned list(intptr_t handle, struct Process *out) {
    DIR *folder = opendir(getenv("STANDIN_NVML"));
    unsigned count = 0;
    int card, pid;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (sscanf(entry->d_name, "%d.%d", &card, &pid) != 2 || card != handle - 1 || kill(pid, 0)) continue;
        int file = openat(dirfd(folder), entry->d_name, O_RDONLY);
        out[count] = (struct Process){getenv("STANDIN_FOREIGN_PIDS") ? pid + 10000000 : pid};
        count += read(file, &out[count].used, sizeof(uint64_t)) > 0 && out[count].used;
        close(file);
    }
    if (folder) closedir(folder);
    return count;
}

int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t handle, unsigned *count, struct Process *out) {
    struct Process all[256];
    unsigned room = *count;
    *count = list(handle, all);
    for (unsigned i = 0; i < *count && i < room; i++) out[i] = all[i];
    return *count > room ? INSUFFICIENT_SIZE : OK;
}

int nvmlDeviceGetMemoryInfo_v2(intptr_t handle, struct Memory *out) {
    struct Process all[256];
    *out = (struct Memory){out->version, 80 * GIB};
    for (unsigned count = list(handle, all); count--;) out->used += all[count].used;
    out->free = out->total - out->used;
    return OK;
}
