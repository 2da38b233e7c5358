// Usage: kernels SCENE IMAGE. The image is tests/images/rows.fatbin, or one that it stands for.
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "kernels.h"

#define HEAP 0x200000000

int cuGraphGetNodes(CUgraph graph, void **out, size_t *count);
int cuGraphNodeSetEnabled(CUgraphExec graph, void *node, unsigned enabled);

static char image[MIB];
static const char *path;
static CUfunction grow, replace, clear;

static void launch(CUfunction kernel, CUstream stream) { CHECK(cuLaunchKernel(kernel, 4, 1, 1, 32, 1, 1, 0, stream, NULL, NULL)); }
static GpuThread in(CUfunction kernel, const char *function) { return (GpuThread){kernel, function, 3, 17}; }

// As the CUDA runtime does it: a wrapped fatbin, before there is any context.
static void load_library(void) {
    struct { int magic, version; void *fatbin, *parts; } wrapper = {0x466243b1, 1, image};
    CUlibrary library;
    CHECK(cuInit(0));
    CHECK(cuLibraryLoadData(&library, &wrapper, NULL, NULL, 0, NULL, NULL, 0));
    printf("%s\n", standin_loaded_image() == &wrapper ? "untouched" : "replaced");
    CHECK(cuLibraryGetKernel(&grow, library, "grow"));
    CHECK(cuLibraryGetKernel(&replace, library, "replace"));
    CHECK(cuLibraryGetKernel(&clear, library, "clear"));
    use_device(0);
}

static void calls(void) {
    launch(clear, NULL);
    launch(grow, NULL);
    standin_gpu_malloc(in(grow, "grow"), 64, HEAP);
    standin_gpu_malloc(in(grow, "make_row"), 256, HEAP + 800);
    standin_gpu_malloc(in(grow, "grow"), 5000, 0);
    launch(replace, NULL);
    standin_gpu_free(in(replace, "replace"), HEAP);
    standin_gpu_free(in(replace, "replace"), HEAP);
    standin_gpu_malloc(in(replace, "make_row"), 8, HEAP);
}

static void overlapping(void) {
    CUstream other;
    CHECK(cuStreamCreate(&other, 0));
    launch(replace, NULL);
    launch(grow, NULL);
    standin_gpu_malloc(in(grow, "make_row"), 8, HEAP + 160);
    launch(replace, other);
    standin_gpu_malloc(in(grow, "grow"), 64, HEAP);
    standin_gpu_malloc(in(replace, "make_row"), 8, HEAP + 80);
}

static void contexts(void) {
    CUcontext first, second;
    CHECK(cuCtxGetCurrent(&first));
    launch(grow, NULL);
    standin_gpu_malloc(in(grow, "grow"), 64, HEAP);
    CHECK(cuCtxCreate_v2(&second, 0, 0));
    CHECK(cuCtxSetLimit(HEAP_SIZE, 32 * MIB));
    launch(grow, NULL);
    standin_gpu_malloc(in(grow, "grow"), 64, HEAP + GIB);
    CHECK(cuCtxDestroy_v2(second));
    CHECK(cuCtxSetCurrent(first));
    standin_gpu_malloc(in(grow, "grow"), 64, HEAP + 80);
}

// Each call lies just before or just after another context's end.
static void endings(void) {
    CUcontext lasting, brief;
    CHECK(cuCtxGetCurrent(&lasting));
    launch(grow, NULL);
    launch(replace, NULL);
    for (int round = 0; round < 200; round++) {
        CHECK(cuCtxCreate_v2(&brief, 0, 0));
        CHECK(cuCtxSetCurrent(lasting));
        standin_gpu_malloc(in(grow, "grow"), 64, HEAP);
        CHECK(cuCtxDestroy_v2(brief));
        CHECK(cuCtxSetCurrent(lasting));
        standin_gpu_free(in(replace, "replace"), HEAP);
    }
}

static void reload(void) {
    for (int round = 0; round < 3; round++) {
        CUmodule module;
        CHECK(cuModuleLoad(&module, path));
        CHECK(cuModuleGetFunction(&grow, module, "grow"));
        launch(grow, NULL);
        standin_gpu_malloc(in(grow, "grow"), 64, HEAP + round * 80);
        CHECK(round == 1 ? cuDevicePrimaryCtxReset_v2(0) : cuModuleUnload(module));
        use_device(0);
    }
}

// The threads take turns at the same few addresses.
static void *churn(void *number) {
    static pthread_mutex_t taken[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    use_device(0);
    for (long round = 0, block = (long)number % 2; round < 75000; round++) {
        pthread_mutex_lock(&taken[block]);
        standin_gpu_malloc(in(grow, "grow"), 64, HEAP + block * 80);
        standin_gpu_free(in(replace, "replace"), HEAP + block * 80);
        pthread_mutex_unlock(&taken[block]);
    }
    return NULL;
}

static void flood(void) {
    pthread_t threads[4];
    launch(grow, NULL);
    launch(replace, NULL);
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, churn, (void *)i);
    for (long i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

// Says when it has launched and when it has made its calls, and waits for a line each time.
static void on_cue(void) {
    launch(grow, NULL);
    printf("launched\n"), fflush(stdout), getchar();
    for (int i = 0; i < 300000; i++) standin_gpu_malloc(in(grow, "grow"), 1, HEAP + i * 80);
    printf("called\n"), fflush(stdout), getchar();
}

static void fault(void) {
    launch(grow, NULL);
    launch(replace, NULL);
    standin_gpu_malloc(in(grow, "grow"), 64, HEAP);
    standin_gpu_fault(2), standin_gpu_malloc(in(grow, "grow"), 64, HEAP + 80);
    standin_gpu_fault(4), standin_gpu_free(in(replace, "replace"), HEAP);
    standin_gpu_malloc(in(grow, "grow"), 256, 0);
    for (int i = 0; i < 100000; i++) launch(clear, NULL);
    raise(SIGKILL);
}

static CUfunction function(const char *name) {
    static CUmodule module;
    CUfunction function;
    if (!module) CHECK(cuModuleLoadData(&module, ".entry any() { ret; }"));
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
}

static void shapes(void) {
    CUfunction tile = function("_Z4tileIfEvPT_");
    CHECK(cuLaunchKernel(tile, 10, 2, 1, 256, 1, 1, 1024, NULL, NULL, NULL));
    CHECK(cuLaunchKernelEx(&(LaunchConfig){{3, 1, 1}, {16, 8, 1}, 512}, tile, NULL, NULL));
    EXPECT(INVALID_VALUE, cuLaunchKernel(tile, 1, 1, 1, 256, 1, 1, 100 * KIB, NULL, NULL, NULL));
    EXPECT(INVALID_VALUE, cuLaunchKernel(tile, 1, 1, 1, 0, 1, 1, 0, NULL, NULL, NULL));
    EXPECT(INVALID_VALUE, cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    CHECK(cuFuncSetAttribute(tile, MAX_DYNAMIC_SHARED, 100 * KIB));
    CHECK(cuLaunchKernel(tile, 5, 1, 1, 256, 1, 1, 100 * KIB, NULL, NULL, NULL));
    CHECK(cuLaunchKernel(function("heavy"), 1, 1, 1, 128, 1, 1, 0, NULL, NULL, NULL));
    CHECK(cuLaunchKernel(function("wide"), 1, 1, 1, 1024, 1, 1, 0, NULL, NULL, NULL));

    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    void *nodes[2];
    size_t count;
    CHECK(cuStreamCreate(&stream, 0));
    CHECK(cuStreamBeginCapture_v2(stream, 0));
    for (int i = 0; i < 2; i++) launch(function("node"), stream);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 3; i++) CHECK(cuGraphLaunch(executable, stream));
    CHECK(cuGraphGetNodes(graph, nodes, &count));
    CHECK(cuGraphNodeSetEnabled(executable, nodes[0], 0));
    CHECK(cuGraphLaunch(executable, stream));
}

static void costs(void) {
    launch(function("deep"), NULL);
    launch(grow, NULL);
}

static void damaged(void) {
    CUmodule module;
    uint64_t far_sections[8] = {0x010102464c457f, [5] = 512 * MIB};
    EXPECT(INVALID_IMAGE, cuModuleLoadData(&module, far_sections));
    EXPECT(INVALID_IMAGE, cuModuleLoadData(&module, NULL));
    EXPECT(INVALID_IMAGE, cuModuleLoad(&module, "no such file"));
}

int main(int argc, char **argv) {
    struct { const char *name; void (*play)(void); } scenes[] = {
        {"calls", calls}, {"overlapping", overlapping}, {"contexts", contexts}, {"endings", endings}, {"reload", reload},
        {"flood", flood},
        {"on_cue", on_cue}, {"fault", fault}, {"shapes", shapes}, {"costs", costs}, {"damaged", damaged},
    };
    if (!fread(image, 1, sizeof image, fopen(path = argv[2], "r"))) return 1;
    load_library();
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (!strcmp(scenes[i].name, argv[1])) return scenes[i].play(), 0;
    return 2;
}
