// What relinking must leave as it is. Tests know these line numbers.
#include <cstdio>

__constant__ char flag = 1;
__constant__ double table[4] = {1, 2, 3, 4};
__constant__ short last[3] = {5, 6, 7};
__device__ int counter = 5, zeroed[10];
__device__ int *pointer = &counter;
__managed__ int managed = 3;

struct Base { __device__ virtual int value() { return 1; } __device__ virtual ~Base() {} };
struct Derived : Base { int field; __device__ int value() { return 2; } };

extern "C" __global__ void __launch_bounds__(128) takes(void **out) {
    __shared__ int fixed[100];
    extern __shared__ int dynamic[];
    fixed[threadIdx.x] = dynamic[threadIdx.x] = table[threadIdx.x % 4] + last[threadIdx.x % 3] + flag;
    __syncthreads();
    out[0] = malloc(fixed[1] + *pointer + dynamic[3] + zeroed[2] + managed);
    printf("%d", fixed[2]);
    out[1] = new Derived;
}

extern "C" __global__ void gives(Base **objects) {
    objects[1] = (Base *)__nv_aligned_device_malloc(objects[0]->value(), 256);
    delete objects[0];
}

extern "C" __global__ void __launch_bounds__(64) many_registers(unsigned *out) {
    unsigned state[80];
    for (int i = 0; i < 80; i++) state[i] = out[i];
    while (*out)
        for (int i = 0; i < 80; i++) *out = state[i] = state[i] * state[(i + 1) % 80];
}

extern "C" __global__ void idle(int *out) {
    __shared__ int fixed[10];
    fixed[threadIdx.x] = 1;
    __syncthreads();
    *out = fixed[3];
}
