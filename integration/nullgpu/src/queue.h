/* What the engine shares with the two packet processors, aql.c and sdma.c. */
#pragma once

#include "nullgpu.h"
#include "order.h"

#define LOAD(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define STORE(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)

/* Memory layouts that the runtime shares with the firmware. */

struct signal {
    int64_t kind, value;
    uint64_t *mailbox;
    uint32_t event_id, reserved;
    uint64_t start_ticks, end_ticks;
};

struct packet {
    uint16_t header, setup;
    union __attribute__((packed)) {
        struct __attribute__((packed)) {
            uint16_t workgroup[3], reserved;
            uint32_t grid[3], private_bytes, group_bytes;
            uint64_t kernel_object, arguments, spare;
        } dispatch;
        struct __attribute__((packed)) {
            uint16_t workgroup[3], reserved;
            uint32_t count_x;
            uint16_t count_y, count_z;
            uint8_t size[3];
        } clusters;
        struct __attribute__((packed)) {
            uint32_t reserved;
            struct signal *after[5];
        } barrier;
        struct __attribute__((packed)) {
            uint32_t reserved;
            struct signal *signal;
            int64_t value, mask;
            uint32_t condition;
        } until;
    };
    struct signal *completion;
};

_Static_assert(sizeof(struct packet) == 64, "an AQL packet is 64 bytes");

/* A kernel that has left the ring and not yet ended. */
struct kernel {
    struct packet packet;
    struct order order; /* its magic is 0 if it brought none */
    uint64_t index, start_ns, end_ns;
};

enum { MAX_OVERLAP = 8 };

struct queue {
    struct queue_layout at;
    unsigned id;
    bool exists, running;
    enum { UNREAD, OFF, ON } profiling; /* the flag, as it was at the first dispatch since a map */
    uint64_t read, limit;               /* packet indices for AQL, byte offsets for SDMA */
    uint64_t started_ns;                /* of the barrier in progress, or 0 */
    unsigned dependencies;              /* one bit for each barrier dependency seen at zero */
    int64_t request;                    /* scratch request that the runtime has yet to answer */
    unsigned kernel_count;
    struct kernel kernels[MAX_OVERLAP];
};

/* Each makes one step, under the engine's lock, and returns whether there was one to make. */
bool aql_step(struct queue *q);
bool sdma_step(struct queue *q);

/* engine.c, under its lock */
void wake_by(uint64_t ns);
void *host_address(uint64_t device_address);

/* log.c */
void log_open(void);
void log_reads(uint64_t count);
void log_kernel(const struct queue *q, const struct kernel *k);
void log_copy(const struct queue *q, uint64_t start, uint64_t end, uint64_t bytes);
