// Stops a thread while it runs the agent's code, until the process exits or a while has passed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t caught, exiting, resumed;

static void interrupted(int signal, siginfo_t *info, void *context) {
    Dl_info place;
    void *instruction = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    if (caught || !dladdr(instruction, &place) || !strstr(place.dli_fname, "/agent-")) return;
    caught = 1;
    for (int waited = 0; waited < 200 && !exiting; waited++) usleep(1000);
    resumed = 1;
}

static void let_it_run(void) {
    exiting = 1;
    while (!resumed) usleep(1000);
    usleep(20000);
}

void stall(pthread_t thread) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = interrupted, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    while (!caught) pthread_kill(thread, SIGUSR1), usleep(200);
    atexit(let_it_run);
}
