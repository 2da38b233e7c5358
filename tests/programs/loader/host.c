// Loads each library that is named, outside the global scope, and runs its `start`.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_LAZY);
        if (!library) return fputs(dlerror(), stderr), 1;
        int result = ((int (*)(void))dlsym(library, "start"))();
        if (result) return result;
    }
}
