// Holds the loader's lock while its constructor runs: it writes to descriptor 100, and waits for an answer there.
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void obstruct(void) {
    char byte = 0;
    if (write(100, &byte, 1) != 1 || read(100, &byte, 1) != 1) abort();
}
