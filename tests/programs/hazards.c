// What programs do that could trip a preloaded library, a scenario to an argument.
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "standin.h"

static CUcontext context;
static volatile int stop;

static void *once(void *unused) {
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuMemFree_v2(allocate(KIB)));
    return NULL;
}

static void *until_stopped(void *unused) {
    while (!stop) once(NULL);
    return NULL;
}

static void run_thread(void *(*body)(void *), size_t stack) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack) CHECK(pthread_attr_setstacksize(&attributes, stack));
    CHECK(pthread_create(&thread, &attributes, body, NULL));
    pthread_join(thread, NULL);
}

static void fork_under_load(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, until_stopped, NULL);
    for (int i = 0, status; i < 20; i++) {
        if (fork() == 0) use_device(0), allocate(2 * MIB), _exit(0);
        wait(&status);
        CHECK(status);
    }
    stop = 1;
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

static void in_destructor(void *unused) { once(NULL); }
static void in_exit_handler(void) { once(NULL); }

static void *with_destructor(void *unused) {
    pthread_key_t key;
    once(NULL);
    pthread_key_create(&key, in_destructor);
    pthread_setspecific(key, &key);
    return NULL;
}

static void *first_call(void *unused) { return context = use_device(0), once(NULL); }

static void show_state(void) {
    CUdeviceptr address;
    errno = EDOM;
    once(NULL);
    printf("errno %d", errno);
    printf(", error %d", cuMemAlloc_v2(&address, 200 * GIB));
    printf(", errno %d, next descriptor %d\n", errno, dup(0));
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (!strncmp(line, "SigBlk", 6) || !strncmp(line, "SigIgn", 6) || !strncmp(line, "Threads", 7)) fputs(line, stdout);
}

// Each line of input is a number of rounds to run; the answer is a line.
static void on_request(void) {
    printf("%d\n", getpid());
    for (long rounds; fflush(stdout), scanf("%ld", &rounds) == 1; puts("done"))
        while (rounds--) once(NULL);
}

static void count_signal(int signal) { stop++; }

static void await_signal(void) {
    signal(SIGINT, count_signal), signal(SIGTERM, count_signal), signal(SIGHUP, count_signal);
    puts("ready"), fflush(stdout);
    while (!stop) usleep(1000);
    usleep(500000);
    once(NULL);
    exit(40 + stop);
}

// The command exits; its grandchild goes on once the file `go` exists.
static void daemonise(void) {
    int attached[2];
    char byte;
    CHECK(pipe(attached));
    if (fork()) return close(attached[1]), (void)!read(attached[0], &byte, 1);
    setsid();
    if (fork()) _exit(0);
    use_device(0);
    close_range(0, ~0u, 0);
    for (int wait = 0; access("go", F_OK) && wait < 12000; wait++) usleep(10000);
    allocate(6 * MIB);
}

static void *cancelled(void *unused) {
    CUdeviceptr address;
    pthread_cancel(pthread_self());
    use_device(1);
    cuMemAlloc_v2(&address, 200 * GIB);
    once(NULL);
    pthread_testcancel();
    exit(1);
}

static void in_fork_handler(void) { cuMemFree_v2(1); }

static void fork_once(void) {
    int status;
    if (fork() == 0) _exit(0);
    wait(&status);
    CHECK(status);
}

int main(int argc, char **argv) {
    const char *scenario = argv[1];
    if (!strcmp(scenario, "small-stack")) return run_thread(first_call, 32 * KIB), 0;
    if (!strcmp(scenario, "file-limit")) setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB});
    if (!strcmp(scenario, "exit-handlers")) atexit(in_exit_handler);
    if (!strcmp(scenario, "fork-handler")) CHECK(pthread_atfork(NULL, NULL, in_fork_handler));
    context = use_device(0);
    once(NULL);
    if (!strcmp(scenario, "fork-handler")) fork_once();
    if (!strcmp(scenario, "cancel")) run_thread(cancelled, 0);
    if (!strcmp(scenario, "exit-handlers")) atexit(in_exit_handler), run_thread(with_destructor, 0);
    if (!strcmp(scenario, "fork")) fork_under_load();
    if (!strcmp(scenario, "close-all")) close_range(3, ~0u, 0), usleep(200000), once(NULL), _exit(0);
    if (!strcmp(scenario, "short-threads")) for (int i = 0; i < 1000; i++) run_thread(once, 0);
    if (!strcmp(scenario, "main-exits")) pthread_create(&(pthread_t){0}, NULL, once, NULL), pthread_exit(NULL);
    if (!strcmp(scenario, "state")) show_state();
    if (!strcmp(scenario, "on-request")) on_request();
    if (!strcmp(scenario, "signal")) await_signal();
    if (!strcmp(scenario, "daemon")) daemonise();
    if (!strcmp(scenario, "killed")) allocate(MIB), raise(atoi(argv[2]));
}
