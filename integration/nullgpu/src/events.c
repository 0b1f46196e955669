/* Events. Ids below SIGNAL_EVENTS have a mailbox slot in the event page;
 * the ids above are for fault and exception events, which never fire. */
#include "kfd.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SIGNAL_EVENTS = 4096, ALL_EVENTS = SIGNAL_EVENTS + 256 };

static struct event {
    bool exists, auto_reset, signalled;
    unsigned waiters;
    uint64_t age; /* advances each time the event is set */
} events[ALL_EVENTS];

static pthread_mutex_t event_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t event_changed = PTHREAD_COND_INITIALIZER;

int event_create(struct kfd_ioctl_create_event_args *a)
{
    bool signal =
        a->event_type == KFD_IOC_EVENT_SIGNAL || a->event_type == KFD_IOC_EVENT_DEBUG_EVENT;
    unsigned id = signal ? 1 : SIGNAL_EVENTS, end = signal ? SIGNAL_EVENTS : ALL_EVENTS;
    pthread_mutex_lock(&event_lock);
    while (id < end && (events[id].exists || events[id].waiters))
        id++;
    if (id < end)
        events[id] = (struct event){.exists = true, .auto_reset = a->auto_reset, .age = 1};
    pthread_mutex_unlock(&event_lock);
    if (id == end)
        return ENOSPC;
    a->event_id = a->event_trigger_data = a->event_slot_index = id;
    a->event_page_offset = signal ? OFFSET_EVENTS : 0;
    return 0;
}

int event_update(uint32_t id, enum event_change change)
{
    if (id >= ALL_EVENTS)
        return EINVAL;
    struct event *e = &events[id];
    pthread_mutex_lock(&event_lock);
    bool existed = e->exists, wake = e->waiters && change != RESET;
    /* An auto-reset event stays set only if nobody is there to consume it. */
    e->signalled = change == SET && !(e->auto_reset && e->waiters);
    e->age += change == SET;
    e->exists &= change != DESTROY;
    pthread_mutex_unlock(&event_lock);
    if (wake)
        pthread_cond_broadcast(&event_changed);
    return existed ? 0 : EINVAL;
}

void event_set(uint32_t id) { event_update(id, SET); }

/* For a signal event, the first word of its kfd_event_data is the age that
 * the caller last saw, or 0 if the caller does not track ages. */
static uint64_t seen_age(const struct kfd_event_data *data)
{
    uint64_t age;
    memcpy(&age, data, sizeof age);
    return data->event_id < SIGNAL_EVENTS ? age : 0;
}

int event_wait(struct kfd_ioctl_wait_events_args *a)
{
    struct kfd_event_data *list = (void *)a->events_ptr;
    unsigned count = a->num_events;
    for (unsigned i = 0; i < count; i++)
        if (list[i].event_id >= ALL_EVENTS)
            return EINVAL;
    /* An event has fired for this wait once its age differs from its baseline. */
    uint64_t *baseline = malloc((count + 1) * sizeof *baseline);
    if (!baseline)
        return ENOMEM;

    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    uint64_t ns = deadline.tv_nsec + a->timeout * 1000000ull;
    deadline.tv_sec += ns / 1000000000;
    deadline.tv_nsec = ns % 1000000000;

    pthread_mutex_lock(&event_lock);
    for (unsigned i = 0; i < count; i++) {
        struct event *e = &events[list[i].event_id];
        baseline[i] = e->signalled ? 0 : seen_age(&list[i]) ?: e->age;
        e->signalled &= !e->auto_reset;
        e->waiters++;
    }
    for (bool expired = !a->timeout;;) {
        unsigned fired = 0, gone = 0;
        for (unsigned i = 0; i < count; i++) {
            fired += events[list[i].event_id].age != baseline[i];
            gone += !events[list[i].event_id].exists;
        }
        bool done = a->wait_for_all ? fired == count : fired > 0;
        a->wait_result = gone   ? KFD_IOC_WAIT_RESULT_FAIL
                         : done ? KFD_IOC_WAIT_RESULT_COMPLETE
                                : KFD_IOC_WAIT_RESULT_TIMEOUT;
        if (gone || done || expired)
            break;
        if (a->timeout == UINT32_MAX)
            pthread_cond_wait(&event_changed, &event_lock);
        else
            expired =
                pthread_cond_clockwait(&event_changed, &event_lock, CLOCK_MONOTONIC, &deadline);
    }
    for (unsigned i = 0; i < count; i++) {
        struct event *e = &events[list[i].event_id];
        e->waiters--;
        if (a->wait_result == KFD_IOC_WAIT_RESULT_COMPLETE && seen_age(&list[i]))
            memcpy(&list[i], &e->age, sizeof e->age);
    }
    pthread_mutex_unlock(&event_lock);
    free(baseline);
    return a->wait_result == KFD_IOC_WAIT_RESULT_FAIL ? EIO : 0;
}

/* A forked child starts with no driver state, as it would on real hardware. */
static void forget_after_fork(void)
{
    memset(events, 0, sizeof events);
    pthread_mutex_init(&event_lock, NULL);
    pthread_cond_init(&event_changed, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_after_fork);
}
