// Preloaded. Stops a thread inside the agent until the process exits: just after it has asked Python for its
// thread's state, or else wherever a signal finds it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t caught, exiting, resumed;
static volatile pthread_t wanted;

static void stop_if_in_agent(void *instruction) {
    Dl_info place;
    if (caught || !dladdr(instruction, &place) || !strstr(place.dli_fname, "/agent-")) return;
    for (caught = 1; !exiting;) usleep(1000);
    resumed = 1;
}

void *pthread_getspecific(pthread_key_t key) {
    static void *(*real)(pthread_key_t);
    if (!real) real = dlvsym(RTLD_NEXT, "pthread_getspecific", "GLIBC_2.2.5");
    void *value = real(key), *callers[3];
    if (pthread_self() == wanted)
        for (int left = backtrace(callers, 3); left--;) stop_if_in_agent(callers[left]);
    return value;
}

static void interrupted(int signal, siginfo_t *info, void *context) {
    stop_if_in_agent((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
}

static void let_it_run(void) {
    for (exiting = 1; !resumed;) usleep(1000);
    usleep(20000);
}

void stall(pthread_t thread, int at_state) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = interrupted, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    wanted = at_state ? thread : 0;
    while (!caught) pthread_kill(thread, at_state ? 0 : SIGUSR1), usleep(200);
    atexit(let_it_run);
}
