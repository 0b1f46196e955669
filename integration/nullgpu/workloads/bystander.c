/* bystander read|poll|epoll|suspend|handler|locked [undumpable]
 * Uses only ROCTx, and watches whether a tracer disturbs it. Prints "ready", and waits in that
 * system call: for a line of input or, with `suspend`, for SIGUSR1. Then it makes the mark "woke",
 * prints "intact" if the call's result, errno, the vector registers, the signal mask and the
 * alternate stack are right, and waits again. With `handler` it reads inside a signal handler. With
 * `locked`, a second thread has the loader's lock until the first line has come. */
#include "program.h"

#include <errno.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <xmmintrin.h>

void roctxMarkA(const char *);

static unsigned char given[32][64], found[32][64];
static char alternate[1 << 16];
static const char *how;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static volatile sig_atomic_t handled, loader_is_locked;
static sigset_t blocked;

#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

/* libc's `syscall` itself leaves these registers alone. */
#define AROUND(move, name, numbers)                                                                \
    __asm__ volatile(".irp n," numbers "\n" move " 64*\\n(%%r12), %%" name "\\n\n.endr\n"          \
                     "mov %[last], %%r8\n"                                                         \
                     "sub $128, %%rsp\ncall *%%rbx\nadd $128, %%rsp\n"                             \
                     ".irp n," numbers "\n" move " %%" name "\\n, 64*\\n(%%r13)\n.endr"            \
                     : "=&a"(result), "+D"(number), "+S"(a), "+d"(b), "+c"(c)                      \
                     : "b"(syscall), "r"(from), "r"(to), [last] "r"(d)                             \
                     : "r8", "r9", "r10", "r11", "memory", "cc")

/* No other function may find values of its own in the registers afterwards. */
__attribute__((noipa)) static long watched(long number, long a, long b, long c, long d)
{
    long result;
    int wide = __builtin_cpu_supports("avx512f"),
        expected = number == SYS_rt_sigsuspend ? EINTR : ENOTTY;
    for (size_t i = 0; i < sizeof given; i++)
        given[i / 64][i % 64] = rand(), found[i / 64][i % 64] = 0;
    errno = ENOTTY;
    register void *from __asm__("r12") = given, *to __asm__("r13") = found;
    if (wide)
        AROUND("vmovdqu64", "zmm", ALL);
    else
        AROUND("vmovdqu", "ymm", LOW);
    REQUIRE(errno == expected);
    for (int n = 0; n < (wide ? 32 : 16); n++)
        REQUIRE(!memcmp(given[n], found[n], wide ? 64 : 32));
    return result;
}

static void await_news(void)
{
    char line[64];
    long got;
    if (!strcmp(how, "suspend")) {
        uint64_t none = 0;
        REQUIRE(watched(SYS_rt_sigsuspend, (long)&none, sizeof none, 0, 0) == -1 && handled-- == 1);
        return;
    }
    if (!strcmp(how, "poll")) {
        struct pollfd input = {0, POLLIN, 0};
        REQUIRE(watched(SYS_poll, (long)&input, 1, 1000000, 0) == 1);
    } else if (!strcmp(how, "epoll")) {
        struct epoll_event event = {.events = EPOLLIN};
        int set = epoll_create1(0);
        REQUIRE(!epoll_ctl(set, EPOLL_CTL_ADD, 0, &event));
        REQUIRE(watched(SYS_epoll_wait, set, (long)&event, 1, -1) == 1 && !close(set));
    }
    REQUIRE((got = watched(SYS_read, 0, (long)line, sizeof line, 0)) >= 0);
    if (!got)
        exit(0);
}

static void on_signal(int signal) { signal == SIGUSR1 ? (void)handled++ : await_news(); }

static int wait_at_gate(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)library, (void)size, (void)data;
    loader_is_locked = 1;
    return pthread_mutex_lock(&gate) + 1;
}

static void *lock_loader(void *data) { return dl_iterate_phdr(wait_at_gate, data), NULL; }

int main(int argc, char **argv)
{
    how = argc > 1 ? argv[1] : "read";
    REQUIRE(argc < 3 || !prctl(PR_SET_DUMPABLE, 0));
    stack_t stack = {.ss_sp = alternate, .ss_size = sizeof alternate};
    sigaddset(&blocked, SIGUSR1);
    REQUIRE(!sigaltstack(&stack, NULL) && !sigprocmask(SIG_SETMASK, &blocked, NULL));
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);

    pthread_t thread;
    int locked = !strcmp(how, "locked");
    REQUIRE(!locked || !(pthread_mutex_lock(&gate) || pthread_create(&thread, 0, lock_loader, 0)));
    while (locked && !loader_is_locked)
        usleep(1000);

    for (puts("ready");; puts("intact")) {
        fflush(stdout);
        strcmp(how, "handler") ? await_news() : (void)raise(SIGUSR2);
        if (locked)
            locked = pthread_mutex_unlock(&gate);
        roctxMarkA("woke");
        sigset_t now = {0};
        REQUIRE(!sigprocmask(SIG_BLOCK, NULL, &now) && !memcmp(&now, &blocked, 8));
        REQUIRE(!sigaltstack(NULL, &stack) && stack.ss_sp == alternate && !stack.ss_flags);
        REQUIRE(_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP);
    }
}
