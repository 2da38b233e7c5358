// The source of rows.fatbin and rows.linked.cubin, which stand in for a program's module and for what
// the driver's linker makes of it. Tests know these line numbers. To make both anew, with nvcc on the path:
//     cargo test --lib remake_fixtures -- --ignored
__constant__ int lengths[4] = {1, 2, 3, 4};
__device__ int rows_made = 5;

extern "C" __device__ __noinline__ void *make_row(int length) {
    return malloc(length);
}

extern "C" __global__ void grow(void **rows) {
    __shared__ int sizes[100];
    sizes[threadIdx.x] = lengths[threadIdx.x % 4] + rows_made++;
    __syncthreads();
    rows[0] = make_row(sizes[1]);
    rows[1] = malloc(64);
}

extern "C" __global__ void replace(void **rows) {
    free(rows[0]);
    rows[0] = make_row(8);
}

extern "C" __global__ void clear(void **rows) { rows[0] = nullptr; }
