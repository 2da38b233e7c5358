// Every way to call the in-kernel heap and to launch a kernel, beside the features that relinking must
// leave as they are. The first CUDA call is a launch, so the module is loaded before there is a context.
#include <cooperative_groups.h>

#include <new>

#include "../check.h"

constexpr int THREADS = 64;

__constant__ int weights[4] = {3, 5, 7, 11};
__constant__ double bias;
__device__ unsigned long long total = 1000;
__device__ int *kept[THREADS];

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ virtual ~Shape() {}
};

struct Square : Shape {
    int side;
    __device__ Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};

__device__ Shape *shapes[THREADS];

__device__ __noinline__ int *make_row(int length) {
    return (int *)malloc(length * sizeof(int));
}

__global__ void create() {
    __shared__ int lengths[THREADS];
    extern __shared__ int sides[];
    int id = threadIdx.x;
    lengths[id] = 1 + weights[id % 4];
    sides[id] = id;
    __syncthreads();
    kept[id] = make_row(lengths[THREADS - 1 - id]);
    *kept[id] = id;
    shapes[id] = new Square(sides[THREADS - 1 - id]);
}

__global__ void destroy() {
    int id = threadIdx.x;
    atomicAdd(&total, *kept[id] + shapes[id]->area() + (int)bias);
    free(kept[id]);
    delete shapes[id];
    free(nullptr);
}

__global__ void other_forms() {
    volatile int *array = new int[10], *aligned = (int *)__nv_aligned_device_malloc(100, 256);
    Shape *placed = new ((void *)array) Square(3);
    *aligned = placed->area() + (size_t)aligned % 256;
    atomicAdd(&total, *aligned);
    delete[] array;
    free((void *)aligned);
}

__global__ void in_graph() {
    volatile int *row = make_row(2);
    *row = 2;
    atomicAdd(&total, *row);
    free((void *)row);
}

__global__ void cooperative() {
    auto grid = cooperative_groups::this_grid();
    if (blockIdx.x == 0) *(kept[threadIdx.x] = (int *)malloc(32)) = 5;
    grid.sync();
    if (blockIdx.x == 0) return;
    atomicAdd(&total, *kept[threadIdx.x]);
    free(kept[threadIdx.x]);
}

__global__ void print_total() { printf("total: %llu\n", total); }

void run() {
    create<<<1, THREADS, THREADS * sizeof(int)>>>();
    double two = 2;
    CHECK(cudaMemcpyToSymbol(bias, &two, sizeof two));
    destroy<<<1, THREADS>>>();
    other_forms<<<2, THREADS / 2>>>();
    CHECK(cudaLaunchCooperativeKernel((void *)cooperative, 2, THREADS, nullptr));
    CHECK(cudaDeviceSynchronize());

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    in_graph<<<1, THREADS, 0, stream>>>();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    for (int launch = 0; launch < 3; launch++) CHECK(cudaGraphLaunch(executable, stream));
    print_total<<<1, 1, 0, stream>>>();
    CHECK(cudaDeviceSynchronize());
}

int main() {
    run();
    CHECK(cudaDeviceReset());
    run();
    printf("mallocs: %d\n", 2 * 8 * THREADS);
}
