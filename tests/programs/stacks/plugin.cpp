// A library whose one allocation is made by a function that the build names.
extern "C" {
#include "standin.h"
}

namespace plugin {
template <int KIBIBYTES> __attribute__((noinline, visibility("hidden"))) void NAME() {
    CUdeviceptr address;
    CHECK(cuMemAlloc_v2(&address, KIBIBYTES * KIB));
}
}

extern "C" void run() { plugin::NAME<9>(); }
