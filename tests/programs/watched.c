// Allocates and prints, waits for a file called "go", does so again and exits with 3.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "standin.h"

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) signal(SIGTERM, SIG_IGN);
    use_device(0);
    allocate(6 * MIB);
    printf("\033[2J\033[31mfirst\033[0m line\n10%%\r100%% done\n");
    // A test that fails removes the folder, and must not leave this behind.
    char folder[4096];
    while (access("go", F_OK) != 0 && getcwd(folder, sizeof folder)) usleep(10000);
    allocate(8 * MIB);
    fprintf(stderr, "last line\n");
    return 3;
}
