/* The device: one thread that polls doorbells and steps every queue. */
#include "queue.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

struct alias {
    uint64_t device, bytes, host;
    struct alias *next;
};

/* Written back to a doorbell once read, so that ringing the same value twice is seen. */
#define SILENT UINT64_MAX

static struct {
    pthread_mutex_t lock;
    unsigned contenders;
    bool started;
    unsigned queue_count;
    uint64_t *doorbells[MAX_GPUS];
    struct alias *aliases;
    uint64_t next_due_ns;
    struct queue queues[MAX_QUEUES]; /* last, so that a fork clears only those in use */
} engine = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The engine thread retakes the lock at once, so others announce themselves to get a turn. */
static void lock(void)
{
    __atomic_add_fetch(&engine.contenders, 1, __ATOMIC_RELAXED);
    pthread_mutex_lock(&engine.lock);
    __atomic_sub_fetch(&engine.contenders, 1, __ATOMIC_RELAXED);
}

static void unlock(void) { pthread_mutex_unlock(&engine.lock); }

void wake_by(uint64_t ns)
{
    if (ns < engine.next_due_ns)
        engine.next_due_ns = ns;
}

void *host_address(uint64_t address)
{
    for (const struct alias *a = engine.aliases; a; a = a->next)
        if (address - a->device < a->bytes)
            return (void *)(address - a->device + a->host);
    return (void *)address;
}

enum { BATCH = 256, SPIN_NS = 20000, DOZE_AFTER_NS = 50000000, DOZE_NS = 1000000 };

/* By default, packets become visible only when the doorbell rings, so a forgotten ring hangs the
 * queue. */
static bool queue_advance(struct queue *q)
{
    uint64_t *page = engine.doorbells[q->at.gpu];
    if (!q->exists || !q->running || !page)
        return false;
    uint64_t *doorbell = page + q->id;
    enum fetch fetch = q->at.sdma ? FETCH_WHEN_RUNG : config()->fetch;
    if (LOAD(doorbell) != SILENT || fetch == FETCH_EAGERLY) {
        uint64_t rung = __atomic_exchange_n(doorbell, SILENT, __ATOMIC_SEQ_CST);
        uint64_t written = LOAD(q->at.write_pointer);
        if (fetch != FETCH_TO_DOORBELL || rung >= written)
            q->limit = written;
        else if (rung >= q->limit)
            q->limit = rung + 1;
    }
    unsigned done = 0;
    while (done < BATCH && (q->at.sdma ? sdma_step(q) : aql_step(q)))
        done++;
    return done;
}

static void *engine_main(void *unused)
{
    pthread_setname_np(pthread_self(), "nullgpu");
    prctl(PR_SET_TIMERSLACK, 1);
    reads_ignore_this_thread();
    for (uint64_t last_work = host_ns();;) {
        bool worked = false;
        pthread_mutex_lock(&engine.lock);
        engine.next_due_ns = UINT64_MAX;
        for (unsigned id = 0; id < engine.queue_count; id++)
            worked |= queue_advance(&engine.queues[id]);
        uint64_t now = host_ns(), due = engine.next_due_ns;
        if (worked)
            last_work = now;
        unlock();

        while (LOAD(&engine.contenders))
            nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
        /* Yielding instead of spinning would cost a whole time slice on a busy host. */
        uint64_t pause = config()->poll_ns;
        if (worked || !pause || due < now + SPIN_NS)
            continue;
        if (now - last_work > DOZE_AFTER_NS && pause < DOZE_NS)
            pause = DOZE_NS;
        if (pause > due - now)
            pause = due - now;
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
    }
    return unused;
}

static void engine_start(void)
{
    log_open();

    /* The program's signal handlers must not run on the device. */
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, engine_main, NULL))
        die("cannot start the engine thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_detach(thread);
    engine.started = true;
}

int queue_create(const struct queue_layout *layout)
{
    lock();
    if (!engine.started)
        engine_start();
    unsigned id = 0;
    while (id < MAX_QUEUES && engine.queues[id].exists)
        id++;
    if (id < MAX_QUEUES) {
        engine.queues[id] =
            (struct queue){.at = *layout, .id = id, .exists = true, .running = true};
        if (id == engine.queue_count)
            engine.queue_count++;
        if (config()->counts_reads && !layout->sdma)
            reads_watch(layout->ring, layout->ring_bytes);
    }
    unlock();
    return id < MAX_QUEUES ? (int)id : -1;
}

static int queue_change(unsigned id, bool exists, bool running)
{
    lock();
    bool known = id < MAX_QUEUES && engine.queues[id].exists;
    if (known) {
        engine.queues[id].exists = exists;
        engine.queues[id].running = running;
        engine.queues[id].profiling = UNREAD;
        if (!exists)
            reads_unwatch(engine.queues[id].at.ring);
    }
    unlock();
    return known ? 0 : EINVAL;
}

int queue_set_running(unsigned id, bool running) { return queue_change(id, true, running); }

int queue_destroy(unsigned id) { return queue_change(id, false, false); }

void doorbells_attach(unsigned gpu, uint64_t *page)
{
    lock();
    engine.doorbells[gpu] = page;
    unlock();
}

void doorbells_detach(const uint64_t *page)
{
    lock();
    for (unsigned gpu = 0; gpu < MAX_GPUS; gpu++)
        if (engine.doorbells[gpu] == page)
            engine.doorbells[gpu] = NULL;
    unlock();
}

void alias_add(uint64_t device_address, uint64_t bytes, uint64_t host)
{
    struct alias *a = malloc(sizeof *a);
    if (!a)
        die("out of memory");
    lock();
    *a = (struct alias){device_address, bytes, host, engine.aliases};
    engine.aliases = a;
    unlock();
}

void alias_remove(uint64_t device_address)
{
    lock();
    struct alias **link = &engine.aliases;
    while (*link && (*link)->device != device_address)
        link = &(*link)->next;
    struct alias *found = *link;
    if (found)
        *link = found->next;
    unlock();
    free(found);
}

/* The thread does not survive a fork, and the child must not run the parent's queues. */
static void forget_after_fork(void)
{
    memset(engine.queues, 0, engine.queue_count * sizeof *engine.queues);
    memset(&engine, 0, offsetof(__typeof__(engine), queues));
    pthread_mutex_init(&engine.lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_after_fork);
}
