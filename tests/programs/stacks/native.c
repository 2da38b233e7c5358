// Allocates from awkward stacks. Each block's size in KiB is the line that must be its site.
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "standin.h"

#define HERE() do { CUdeviceptr address; CHECK(cuMemAlloc_v2(&address, __LINE__ * KIB)); } while (0)
#define APART __attribute__((noinline))

static CUcontext context;
static volatile int sink;

static inline __attribute__((always_inline)) void inlined(void) { HERE(); }
APART static void leaf(void) { inlined(); sink++; }
APART static void with_alloca(int size) { memset(alloca(size), sink, size); leaf(); sink++; }
APART static void recurse(int depth) { if (depth) recurse(depth - 1); else HERE(); sink++; }
APART static void leave(void) { HERE(); }

static void at_thread_exit(void *unused) { HERE(); }
static void on_signal(int number) { HERE(); }

static void *briefly(void *key) {
    CHECK(cuCtxSetCurrent(context));
    pthread_setspecific(*(pthread_key_t *)key, key);
    HERE();
    return NULL;
}

static void threads(void) {
    pthread_key_t key;
    pthread_key_create(&key, at_thread_exit);
    pthread_attr_t small;
    pthread_attr_init(&small);
    CHECK(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN));
    for (int i = 0; i < 1000; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &small, briefly, &key));
        pthread_join(thread, NULL);
    }
}

static void foreign_stacks(void) {
    ucontext_t back, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(64 * KIB), .ss_size = 64 * KIB};
    coroutine.uc_link = &back;
    makecontext(&coroutine, leave, 0);
    swapcontext(&back, &coroutine);

    sigaltstack(&coroutine.uc_stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

// Calls a function with any frame pointer, and with tables that say to follow it.
void mislead(void (*function)(void), uintptr_t frame_pointer);
__asm__(".text\nmislead:\n.cfi_startproc\npush %rbp\n.cfi_def_cfa %rbp, 16\n.cfi_offset %rbp, -16\n"
        "mov %rsi, %rbp\ncall *%rdi\npop %rbp\nret\n.cfi_endproc");

static void misled(void) {
    uintptr_t pointers[] = {0, 8, 0x1001, (uintptr_t)&sink, (uintptr_t)&pointers + 64 * MIB, 1ul << 63, -16};
    for (int i = 0; i < 7; i++) mislead(leave, pointers[i]);
}

// Each library is loaded by a relative name where the one before it was.
static void plugins(char **folders) {
    for (; *folders; folders++) {
        CHECK(chdir(*folders));
        void *library = dlopen("./plugin.so", RTLD_NOW);
        CHECK(chdir("/"));
        ((void (*)(void))dlsym(library, "run"))();
        CHECK(dlclose(library));
    }
}

static void *churn(void *unused) {
    // Each of these has the agent ask the loader.
    for (void *self = dlopen(NULL, RTLD_NOW); !sink; self = dlopen(NULL, RTLD_NOW)) dlclose(self);
    return NULL;
}

static int first_module(struct dl_phdr_info *info, size_t size, void *unused) { return 1; }

static void forks_beside_the_loader(void) {
    pthread_t thread;
    leave();
    pthread_create(&thread, NULL, churn, NULL);
    for (int i = 0, status; i < 200; i++) {
        if (!fork()) alarm(60), _exit(dl_iterate_phdr(first_module, NULL) - 1);
        wait(&status);
        CHECK(status);
    }
    sink = 1;
    pthread_join(thread, NULL);
}

// The interpreter comes after the first stack was taken.
static void embed(const char *library) {
    leave();
    void *python = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    CHECK(((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(
        "from ctypes import *\nCDLL('libcuda.so.1').cuMemAlloc_v2(byref(c_uint64()), c_size_t(2048))"));
}

int main(int argc, char **argv) {
    context = use_device(0);
    if (!strcmp(argv[1], "frames")) with_alloca(argc * 100), recurse(3), recurse(1000);
    if (!strcmp(argv[1], "threads")) threads();
    if (!strcmp(argv[1], "foreign")) foreign_stacks();
    if (!strcmp(argv[1], "misled")) misled();
    if (!strcmp(argv[1], "plugins")) plugins(argv + 2);
    if (!strcmp(argv[1], "loader")) forks_beside_the_loader();
    if (!strcmp(argv[1], "embed")) embed(argv[2]);
    if (!strcmp(argv[1], "fork")) {
        for (volatile int round = 0; round < 2; round++) {
            use_device(0);
            leave();
            if (round == 0 && fork()) wait(NULL);
        }
    }
}
