// Asks for a version of a call whose signature the agent does not know.
#include "standin.h"

int main(void) {
    void *function;
    use_device(0);
    allocate(KIB);
    CHECK(cuGetProcAddress("cuMemAlloc", &function, 2000, 0));
}
