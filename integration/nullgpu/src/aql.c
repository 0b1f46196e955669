/* AQL queues. Kernels whose packets lack the barrier bit overlap; all else runs in turn. */
#include "queue.h"

#include <string.h>

/* amd_queue_t, from its read index onwards. */
struct queue_tail {
    uint64_t read_index;
    uint32_t scratch_setup[10], scratch_bytes_per_lane, properties;
    uint64_t reserved;
    struct signal *attention;
};

enum { PROFILING = 1 << 3, SCRATCH_ONCE = 1 << 4 }; /* queue_tail.properties */
enum { NEED_SCRATCH = 1, RETURN_SCRATCH = 512 };    /* values of queue_tail.attention */
enum { VENDOR, INVALID, DISPATCH, BARRIER_AND, AGENT_DISPATCH, BARRIER_OR };
enum { VENDOR_PM4 = 1, VENDOR_BARRIER_VALUE = 2, VENDOR_DISPATCH = 3 };

enum { BARRIER_BIT = 1 << 8 };

_Static_assert(offsetof(struct queue_tail, attention) == 64, "amd_queue_t layout");

/* The host may reuse a signal the moment its value changes, so the event is read first. */
static void signal_change(struct signal *s, int64_t value, bool add)
{
    uint64_t *mailbox = s->mailbox;
    uint32_t event = s->event_id;
    if (add)
        __atomic_add_fetch(&s->value, value, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n(&s->value, value, __ATOMIC_SEQ_CST);
    if (mailbox) {
        STORE(mailbox, event);
        event_set(event);
    }
}

static void ask_runtime(struct queue *q, struct queue_tail *tail, int64_t request)
{
    q->request = request;
    signal_change(tail->attention, request, false);
}

static bool runtime_answered(const struct queue *q, struct queue_tail *tail)
{
    return !LOAD(&tail->attention->value) &&
           !(q->request == RETURN_SCRATCH && LOAD(&tail->properties) & SCRATCH_ONCE);
}

static bool barrier_open(struct queue *q, const struct packet *p, bool all)
{
    unsigned named = 0;
    for (unsigned i = 0; i < 5; i++) {
        if (!p->barrier.after[i])
            continue;
        named |= 1 << i;
        if (!(q->dependencies & 1 << i) && !LOAD(&p->barrier.after[i]->value))
            q->dependencies |= 1 << i;
    }
    return q->dependencies == named || (!all && q->dependencies);
}

static bool value_reached(const struct packet *p)
{
    if (!p->until.signal)
        return true;
    int64_t value = LOAD(&p->until.signal->value) & p->until.mask;
    switch (p->until.condition) { /* hsa_signal_condition_t */
    case 0: return value == p->until.value;
    case 1: return value != p->until.value;
    case 2: return value < p->until.value;
    default: return value >= p->until.value;
    }
}

static struct queue_tail *tail_of(const struct queue *q)
{
    return (struct queue_tail *)q->at.read_pointer;
}

static void consume(struct queue *q, struct packet *p)
{
    STORE(&p->header, INVALID);
    q->read++;
}

static bool is_profiling(const struct queue *q)
{
    return q->profiling == UNREAD ? LOAD(&tail_of(q)->properties) & PROFILING : q->profiling == ON;
}

/* The read index passes a packet only when that is complete. */
static void complete(struct queue *q, struct signal *completion, uint64_t start, uint64_t end)
{
    uint64_t oldest = q->read;
    for (unsigned i = 0; i < q->kernel_count; i++)
        if (q->kernels[i].index < oldest)
            oldest = q->kernels[i].index;
    STORE(&tail_of(q)->read_index, oldest);
    if (!completion)
        return;
    if (is_profiling(q)) {
        uint64_t error = stamp_error_ns(start);
        completion->start_ticks = gpu_ticks(q->at.gpu, start - error);
        completion->end_ticks = gpu_ticks(q->at.gpu, end - error);
    }
    signal_change(completion, -1, true);
}

/* An extended packet has clusters in place of a grid. */
static struct packet with_grid(const struct packet *p)
{
    struct packet plain = *p;
    uint32_t counts[] = {p->clusters.count_x, p->clusters.count_y, p->clusters.count_z};
    for (unsigned i = 0; i < 3 && (p->header & 0xff) == VENDOR; i++)
        plain.dispatch.grid[i] = counts[i] * p->clusters.size[i] * p->clusters.workgroup[i];
    return plain;
}

/* A packet does not say how long its arguments are, so nothing past their page is read. */
static struct order order_of(const struct packet *p)
{
    uint64_t arguments = p->dispatch.arguments;
    struct order order = {0};
    if (arguments && arguments % 4096 + sizeof order <= 4096)
        memcpy(&order, host_address(arguments), sizeof order);
    return order.magic == ORDER_MAGIC ? order : (struct order){0};
}

static bool start_kernel(struct queue *q, struct packet *p)
{
    /* Scratch changes hands only on an idle queue, so a kernel that uses it runs alone. */
    bool alone = p->header & BARRIER_BIT || p->dispatch.private_bytes ||
                 q->kernels[0].packet.dispatch.private_bytes;
    if (q->kernel_count >= (alone ? 1 : MAX_OVERLAP))
        return false;
    if (p->dispatch.private_bytes > LOAD(&tail_of(q)->scratch_bytes_per_lane)) {
        ask_runtime(q, tail_of(q), NEED_SCRATCH);
        return false;
    }
    q->profiling = is_profiling(q) ? ON : OFF;
    struct kernel *k = &q->kernels[q->kernel_count++];
    *k = (struct kernel){
        .packet = with_grid(p), .order = order_of(p), .index = q->read, .start_ns = host_ns()};
    uint64_t ns = k->order.duration_ns ?: config()->kernel_ns;
    k->end_ns = ns == FOREVER ? FOREVER : k->start_ns + (ns > TICK_NS ? ns : TICK_NS);
    if (ns == FOREVER)
        log_kernel(q, k);
    consume(q, p);
    return true;
}

static bool end_kernel(struct queue *q)
{
    struct kernel *first = q->kernels;
    for (unsigned i = 1; i < q->kernel_count; i++)
        if (q->kernels[i].end_ns < first->end_ns)
            first = &q->kernels[i];
    if (host_ns() < first->end_ns) {
        wake_by(first->end_ns);
        return false;
    }
    log_kernel(q, first);
    if (first->packet.dispatch.private_bytes && LOAD(&tail_of(q)->properties) & SCRATCH_ONCE)
        ask_runtime(q, tail_of(q), RETURN_SCRATCH);
    struct kernel ended = *first;
    *first = q->kernels[--q->kernel_count];
    complete(q, ended.packet.completion, ended.start_ns, ended.end_ns);
    return true;
}

static bool pass_barrier(struct queue *q, struct packet *p, unsigned type)
{
    uint64_t now = host_ns(), start = q->started_ns ?: now;
    q->started_ns = start;
    if (type == BARRIER_AND || type == BARRIER_OR) {
        if (!barrier_open(q, p, type == BARRIER_AND))
            return false;
    } else if (type == VENDOR && (p->setup & 0xff) == VENDOR_BARRIER_VALUE) {
        if (!value_reached(p))
            return false;
    } else if (type != VENDOR || (p->setup & 0xff) != VENDOR_PM4) {
        die("unsupported AQL packet: header 0x%04x, setup 0x%04x", p->header, p->setup);
    }

    struct signal *completion = p->completion;
    q->started_ns = q->dependencies = 0;
    consume(q, p);
    complete(q, completion, start, now);
    return true;
}

bool aql_step(struct queue *q)
{
    if (q->kernel_count && end_kernel(q))
        return true;
    if (q->read >= q->limit)
        return false;
    struct packet *p = (struct packet *)q->at.ring + q->read % (q->at.ring_bytes / sizeof *p);
    unsigned type = LOAD(&p->header) & 0xff;
    if (type == INVALID || (q->request && !runtime_answered(q, tail_of(q))))
        return false;
    q->request = 0;
    bool is_kernel = type == DISPATCH || (type == VENDOR && (p->setup & 0xff) == VENDOR_DISPATCH);
    return is_kernel ? start_kernel(q, p) : !q->kernel_count && pass_barrier(q, p, type);
}
