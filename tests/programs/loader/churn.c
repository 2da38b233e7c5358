// Allocates from one line, with a library loaded and unloaded before each round.
#include <dlfcn.h>

#include "standin.h"

int main(int argc, char **argv) {
    use_device(0);
    for (int round = atoi(argv[2]); round--;) {
        CHECK(dlclose(dlopen(argv[1], RTLD_NOW)));
        CHECK(cuMemFree_v2(allocate(KIB)));
    }
}
