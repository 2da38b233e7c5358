// NVTX's ranges, marks and memory annotations, through NVIDIA's own headers.
#include <nvtx3/nvToolsExtMem.h>

#include "standin.h"

static nvtxMemHeapHandle_t slab(const char *name, CUdeviceptr start, size_t size) {
    nvtxMemVirtualRangeDesc_t range = {size, (void *)start};
    return nvtxMemHeapRegister(NULL, &(nvtxMemHeapDesc_t){
        NVTX_EXT_COMPATID_MEM, sizeof(nvtxMemHeapDesc_t), .usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
        .type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof range, &range, .messageType = NVTX_MESSAGE_TYPE_ASCII, {name}});
}

static void two_blocks(nvtxMemHeapHandle_t heap, CUdeviceptr start, size_t size, nvtxMemRegionHandle_t *handles) {
    nvtxMemVirtualRangeDesc_t ranges[] = {{size, (void *)start}, {size, (void *)(start + MIB)}};
    nvtxMemRegionsRegister(NULL, &(nvtxMemRegionsRegisterBatch_t){
        NVTX_EXT_COMPATID_MEM, sizeof(nvtxMemRegionsRegisterBatch_t), NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap,
        2, sizeof *ranges, ranges, handles});
}

static void memory(void) {
    static char host[2 * MIB];
    two_blocks(slab("host", (uintptr_t)host, sizeof host), (uintptr_t)host, 8, NULL);

    CUdeviceptr starts[] = {allocate(4 * MIB), allocate(4 * MIB), allocate(4 * MIB)};
    nvtxMemHeapHandle_t slabs[3];
    nvtxMemRegionHandle_t handles[2];
    for (int i = 0; i < 3; i++) slabs[i] = slab("mine", starts[i], 4 * MIB);
    two_blocks(slabs[0], starts[0], 1000, handles);
    two_blocks(NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE, starts[1], 2000, NULL);
    two_blocks(slabs[2], starts[2], 3000, NULL);

    nvtxMemRegionsUnregister(NULL, &(nvtxMemRegionsUnregisterBatch_t){
        NVTX_EXT_COMPATID_MEM, sizeof(nvtxMemRegionsUnregisterBatch_t), NVTX_MEM_REGION_REF_TYPE_HANDLE,
        1, sizeof(nvtxMemRegionRef_t), &(nvtxMemRegionRef_t){.handle = handles[1]}});
    nvtxMemRegionsResize(NULL, &(nvtxMemRegionsResizeBatch_t){
        NVTX_EXT_COMPATID_MEM, sizeof(nvtxMemRegionsResizeBatch_t), NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
        1, sizeof(nvtxMemVirtualRangeDesc_t), &(nvtxMemVirtualRangeDesc_t){5000, (void *)starts[0]}});
    nvtxMemHeapReset(NULL, slabs[1]);
    nvtxMemHeapUnregister(NULL, slabs[2]);
}

int main(void) {
    printf("%d ", nvtxRangePushA("outer"));
    use_device(0);
    nvtxRangeId_t started = nvtxRangeStartW(L"wide \u00e9");
    nvtxDomainHandle_t own = nvtxDomainCreateA("own"), muted = nvtxDomainCreateA("CCCL");
    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    event.message.registered = nvtxDomainRegisterStringA(own, "left open");
    nvtxDomainRangePushEx(own, &event);
    nvtxDomainRangePushEx(muted, &event);
    nvtxMarkA("mark");
    nvtxMarkA(NULL);
    nvtxRangePop();
    printf("%d\n", nvtxRangePop());
    nvtxRangeEnd(started);
    memory();
}
