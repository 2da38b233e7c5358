// Processes that come about in each way, each with a size of its own.
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "standin.h"

extern char **environ;

static void hold(int device, size_t mebibytes) {
    use_device(device);
    allocate(mebibytes * MIB);
}

int main(int argc, char **argv) {
    if (argc == 3) return hold(atoi(argv[1]), atoi(argv[2])), 0;

    if (fork() == 0) return hold(0, 2), 0;
    hold(0, 4);
    if (fork() == 0) return hold(1, 6), 0;
    if (fork() == 0) return 0;
    pid_t child;
    CHECK(posix_spawn(&child, argv[0], NULL, NULL, (char *[]){argv[0], "0", "8", NULL}, environ));
    while (wait(NULL) > 0) {}
    execl(argv[0], argv[0], "1", "10", NULL);
}
