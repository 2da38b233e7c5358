// Stream capture, and graphs of kernel, allocation and free nodes.
#include <string.h>

#include "modules.h"

enum { KERNEL_NODE, ALLOC_NODE = 10, FREE_NODE = 11 };
struct KernelParams { CUfunction function; unsigned grid[3], block[3], shared; void *rest[4]; };
struct Node { int type; CUdeviceptr address; size_t size; struct KernelParams kernel; };
struct Graph { size_t count, bytes; struct Node nodes[64]; };
struct AllocParams { Placement placement; void *access; size_t access_count, size; CUdeviceptr address; };

static CUdeviceptr next_address = 0x600000000;
static size_t reserved;

int capture_alloc(CUgraph graph, CUdeviceptr *out, size_t size) {
    *out = next_address += round_up(size, PAGE) + GIB;
    graph->nodes[graph->count++] = (struct Node){ALLOC_NODE, *out, size};
    graph->bytes += round_up(size, PAGE);
    return OK;
}

int capture_free(CUgraph graph, CUdeviceptr address) { return graph->nodes[graph->count++] = (struct Node){FREE_NODE, address}, OK; }

int capture_kernel(CUgraph graph, const LaunchConfig *config, CUfunction function) {
    struct Node node = {KERNEL_NODE, .kernel = {function, .shared = config->shared}};
    memcpy(node.kernel.grid, config->grid, sizeof config->grid);
    memcpy(node.kernel.block, config->block, sizeof config->block);
    return graph->nodes[graph->count++] = node, OK;
}

int cuGraphKernelNodeGetParams_v2(struct Node *node, struct KernelParams *out) { return *out = node->kernel, OK; }
int cuGraphNodeSetEnabled(CUgraphExec graph, struct Node *node, unsigned enabled) { return OK; }
int cuThreadExchangeStreamCaptureMode(int *mode) { return OK; }
int cuStreamBeginCapture_v2(CUstream stream, int mode) { return stream->capture = calloc(1, sizeof(struct Graph)), OK; }
int cuStreamEndCapture(CUstream stream, CUgraph *out) { return *out = stream->capture, stream->capture = NULL, OK; }
int cuStreamIsCapturing(CUstream stream, int *out) { return *out = is_created(stream) && stream->capture, OK; }
int cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, uint64_t flags) { return *out = graph, OK; }
int cuDeviceGetGraphMemAttribute(int device, int attribute, size_t *out) { return *out = reserved, OK; }

// A graph takes its memory at its first launch, and keeps it.
int cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    LOCKED;
    if (take_memory(0, graph->bytes)) return OUT_OF_MEMORY;
    reserved += graph->bytes;
    graph->bytes = 0;
    return OK;
}

int cuGraphGetNodes(CUgraph graph, struct Node **out, size_t *count) {
    for (size_t i = 0; out && i < graph->count; i++) out[i] = &graph->nodes[i];
    return *count = graph->count, OK;
}

int cuGraphNodeGetType(struct Node *node, int *out) { return *out = node->type, OK; }
int cuGraphMemFreeNodeGetParams(struct Node *node, CUdeviceptr *out) { return *out = node->address, OK; }

int cuGraphMemAllocNodeGetParams(struct Node *node, struct AllocParams *out) {
    return *out = (struct AllocParams){.size = node->size, .address = node->address}, OK;
}
