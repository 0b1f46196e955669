/* Counts the host's reads of packet rings, each of which crosses PCIe where a ring is in device
 * memory. A ring is kept inaccessible, and is opened for one instruction at each fault. */
#include "queue.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { TRAP_FLAG = 1 << 8, FAULT_WAS_WRITE = 1 << 1, PAGE = 4096 };

static struct {
    char *start;
    uint64_t bytes;
} rings[MAX_QUEUES];
static uint64_t reads;
static __thread __attribute__((tls_model("initial-exec"))) struct {
    bool is_device;
    char *open_page;
} thread;

static bool is_watched(const char *address)
{
    for (unsigned i = 0; i < MAX_QUEUES; i++)
        if ((uint64_t)(address - rings[i].start) < LOAD(&rings[i].bytes))
            return true;
    return false;
}

static void on_fault(int number, siginfo_t *fault, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (!is_watched(fault->si_addr))
        return (void)signal(number, SIG_DFL);
    if (!thread.is_device && !thread.open_page && !(registers[REG_ERR] & FAULT_WAS_WRITE))
        __atomic_add_fetch(&reads, 1, __ATOMIC_RELAXED);
    thread.open_page = (char *)((uintptr_t)fault->si_addr / PAGE * PAGE);
    mprotect(thread.open_page, PAGE, PROT_READ | PROT_WRITE);
    registers[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int number, siginfo_t *step, void *context)
{
    (void)number, (void)step;
    if (is_watched(thread.open_page))
        mprotect(thread.open_page, PAGE, PROT_NONE);
    thread.open_page = NULL;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

void reads_watch(void *ring, uint64_t bytes)
{
    unsigned i = 0;
    while (rings[i].bytes)
        i++;
    rings[i].start = ring;
    STORE(&rings[i].bytes, bytes);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    mprotect(ring, bytes, PROT_NONE);
}

void reads_unwatch(void *ring)
{
    for (unsigned i = 0; i < MAX_QUEUES; i++)
        if (rings[i].start == ring && rings[i].bytes) {
            mprotect(ring, rings[i].bytes, PROT_READ | PROT_WRITE);
            STORE(&rings[i].bytes, 0);
        }
}

void reads_ignore_this_thread(void) { thread.is_device = true; }

/* A fault kills a thread that has blocked its signal. */
EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *before)
{
    sigset_t allowed;
    if (set && config()->counts_reads) {
        allowed = *set;
        sigdelset(&allowed, SIGSEGV);
        sigdelset(&allowed, SIGTRAP);
        set = &allowed;
    }
    return sigprocmask(how, set, before) ? errno : 0;
}

__attribute__((destructor)) static void report(void)
{
    if (reads)
        log_reads(reads);
}
