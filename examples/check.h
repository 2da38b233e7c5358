// Shared by the examples: ends the program at the first CUDA call that fails.
#pragma once
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                  \
    do {                                                                             \
        if (int error = (call)) {                                                    \
            fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, error); \
            exit(1);                                                                 \
        }                                                                            \
    } while (0)

constexpr size_t KIB = 1 << 10, MIB = 1 << 20, GIB = 1 << 30;
