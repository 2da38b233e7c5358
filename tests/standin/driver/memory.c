// Plain and VMM memory. Small blocks are packed into 2 MiB pages, and freed addresses are reused at once.
#include <errno.h>
#include <unistd.h>

#include "internal.h"

#define BASE 0x7f0000000000
#define PAGES (1 << 17)
#define GRANULE 512

// A page of small blocks of one size, or the first page of a large block.
static struct Page { CUcontext context; size_t stride, pages, live, charged; uint8_t *taken; } pages[PAGES];
static size_t page_count;
static __thread unsigned free_delay, memory_goes_first;

static struct Page *open_page(size_t stride, int charged) {
    size_t span = stride > PAGE ? stride / PAGE : 1, first = 0;
    for (; first < page_count; first += pages[first].pages) {
        struct Page *page = &pages[first];
        if (page->live && page->context == current && page->stride == stride && page->live < PAGE / stride && !page->charged == !charged) return page;
    }
    for (first = 0; first < page_count && (pages[first].live || pages[first].pages != span);) first += pages[first].pages;
    if (span > PAGES - first || take_memory(current->device, charged ? span * PAGE : 0)) return NULL;
    if (first == page_count) page_count += span;
    uint8_t *taken = pages[first].taken ? pages[first].taken : calloc(PAGE / GRANULE, 1);
    pages[first] = (struct Page){current, stride, span, 0, charged ? span * PAGE : 0, taken};
    return &pages[first];
}

static int take_block(CUdeviceptr *out, size_t size, int charged) {
    if (!current || !current->active) return INVALID_CONTEXT;
    if (!size) return INVALID_VALUE;
    LOCKED;
    struct Page *page = size > CARD_SIZE ? NULL : open_page(round_up(size, size <= PAGE ? GRANULE : PAGE), charged);
    // The real driver leaves an errno behind too.
    if (!page) return errno = ENOMEM, OUT_OF_MEMORY;
    size_t slot = 0;
    while (page->taken[slot]) slot++;
    page->taken[slot] = 1;
    page->live++;
    *out = BASE + (page - pages) * PAGE + slot * page->stride;
    return OK;
}

static void vacate(struct Page *page, size_t slot) {
    page->taken[slot] = 0;
    if (!--page->live) take_memory(page->context->device, -page->charged);
}

static int give_block(CUdeviceptr address) {
    LOCKED;
    if ((address - BASE) / PAGE >= PAGES) return free_pool_block(address);
    struct Page *page = &pages[(address - BASE) / PAGE];
    size_t offset = address % PAGE;
    if (!page->live || offset % page->stride || !page->taken[offset / page->stride]) return INVALID_VALUE;
    vacate(page, offset / page->stride);
    return OK;
}

void release_blocks_of(CUcontext context) {
    for (struct Page *page = pages; page < pages + page_count; page += page->pages)
        for (size_t slot = 0; page->context == context && page->live; slot++)
            if (page->taken[slot]) vacate(page, slot);
}

void standin_slow_free(unsigned milliseconds, int first) { free_delay = milliseconds, memory_goes_first = first; }

int cuMemFree_v2(CUdeviceptr address) {
    if (free_delay && !memory_goes_first) usleep(1000 * free_delay);
    int result = address ? give_block(address) : OK;
    if (free_delay && memory_goes_first) usleep(1000 * free_delay);
    free_delay = 0;
    return result;
}

int cuMemAlloc_v2(CUdeviceptr *out, size_t size) { return take_block(out, size, 1); }
int cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags) { return take_block(out, size, 0); }

int cuMemAllocPitch_v2(CUdeviceptr *out, size_t *pitch, size_t width, size_t height, unsigned element) {
    return take_block(out, (*pitch = round_up(width, GRANULE)) * height, 1);
}

int cuMemHostAlloc(void **out, size_t size, unsigned flags) { return (*out = malloc(size)) ? OK : OUT_OF_MEMORY; }
int cuMemFreeHost(void *address) { return free(address), OK; }
int cuMemHostRegister_v2(void *address, size_t size, unsigned flags) { return OK; }
int cuMemHostUnregister(void *address) { return OK; }

static struct Physical { size_t size; int device, holders; } physical[1024];
static struct { CUdeviceptr address; uint64_t handle; } mappings[1024];

int cuMemCreate(uint64_t *out, size_t size, const Placement *placement, uint64_t flags) {
    LOCKED;
    for (*out = 1; physical[*out].holders;) ++*out;
    if (take_memory(placement->location_id, size)) return OUT_OF_MEMORY;
    physical[*out] = (struct Physical){size, placement->location_id, 1};
    return OK;
}

static int let_go(uint64_t handle) {
    if (handle >= 1024 || !physical[handle].holders) return INVALID_VALUE;
    return --physical[handle].holders ? OK : take_memory(physical[handle].device, -physical[handle].size);
}

int cuMemRelease(uint64_t handle) { LOCKED; return let_go(handle); }

int cuMemMap(CUdeviceptr address, size_t size, size_t offset, uint64_t handle, uint64_t flags) {
    LOCKED;
    int place = 0;
    while (mappings[place].handle) place++;
    mappings[place].address = address;
    mappings[place].handle = handle;
    physical[handle].holders++;
    return OK;
}

int cuMemUnmap(CUdeviceptr address, size_t size) {
    LOCKED;
    for (int place = 0; place < 1024; place++)
        if (mappings[place].handle && mappings[place].address - address < size) {
            let_go(mappings[place].handle);
            mappings[place].handle = 0;
        }
    return OK;
}
