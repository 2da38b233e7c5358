// Loads a module with the driver API and runs its kernel `cells` with 32 threads, in each of two contexts.
// Usage: load_module CALL FILE... (build with -lcuda). With the call `link`, the files are PTX to link.
#include <cuda.h>

#include <fstream>
#include <sstream>
#include <string>

#include "../check.h"

std::string contents(const char *path) {
    std::stringstream all;
    all << std::ifstream(path).rdbuf();
    return all.str();
}

std::string link(char **paths) {
    CUlinkState state;
    CHECK(cuLinkCreate(0, nullptr, nullptr, &state));
    for (; *paths; paths++) CHECK(cuLinkAddFile(state, CU_JIT_INPUT_PTX, *paths, 0, nullptr, nullptr));
    void *cubin;
    size_t size;
    CHECK(cuLinkComplete(state, &cubin, &size));
    std::string image((char *)cubin, size);
    CHECK(cuLinkDestroy(state));
    return image;
}

CUfunction load(const std::string &call, char **paths) {
    CUmodule module;
    CUfunction function;
    std::string image = call == "link" ? link(paths) : contents(*paths);
    CUjit_option option = CU_JIT_MAX_REGISTERS;
    void *value = (void *)40;
    if (call == "cuModuleLoad") CHECK(cuModuleLoad(&module, *paths));
    else if (call == "cuModuleLoadDataEx") CHECK(cuModuleLoadDataEx(&module, image.c_str(), 1, &option, &value));
    else if (call == "cuModuleLoadFatBinary") CHECK(cuModuleLoadFatBinary(&module, image.c_str()));
    else CHECK(cuModuleLoadData(&module, image.c_str()));
    CHECK(cuModuleGetFunction(&function, module, "cells"));
    return function;
}

int main(int argc, char **argv) {
    if (argc < 3) return fprintf(stderr, "usage: load_module CALL FILE...\n"), 2;
    std::string call = argv[1];
    CHECK(cuInit(0));

    // A library belongs to no context.
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    if (call == "cuLibraryLoadFromFile") CHECK(cuLibraryLoadFromFile(&library, argv[2], nullptr, nullptr, 0, nullptr, nullptr, 0));
    if (call == "cuLibraryLoadData") CHECK(cuLibraryLoadData(&library, contents(argv[2]).c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    if (library) CHECK(cuLibraryGetKernel(&kernel, library, "cells"));

    CUcontext contexts[2];
    for (CUcontext &context : contexts) {
        CHECK(cuCtxCreate(&context, nullptr, 0, 0));
        CUfunction function = kernel ? (CUfunction)kernel : load(call, argv + 2);
        CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr));
        CHECK(cuCtxSynchronize());
    }
    for (CUcontext context : contexts) CHECK(cuCtxDestroy(context));
    printf("mallocs: 64\n");
}
