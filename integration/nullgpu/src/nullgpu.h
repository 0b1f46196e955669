/* Declarations shared by the parts of the null GPU. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

enum {
    MAX_GPUS = 16,
    MAX_QUEUES = 1024, /* one 8 KiB doorbell page holds this many 8-byte slots */
    FIRST_GPU_ID = 0x1000,
    FIRST_RENDER_MINOR = 128,
    TICK_NS = 10, /* the device counter runs at 100 MHz */
};

#define VRAM_BYTES (16ull << 30)

struct model {
    const char *name;
    unsigned target_version, device_id, family_id;
    unsigned xccs, compute_units, shader_arrays, waves_per_simd;
};

/* How far into a queue the device reads. */
enum fetch { FETCH_WHEN_RUNG, FETCH_EAGERLY, FETCH_TO_DOORBELL };

struct config {
    const struct model *model;
    unsigned gpus;
    uint64_t kernel_ns;
    uint64_t poll_ns;
    uint64_t early_ns, step_ns, drift_ppm;
    enum fetch fetch;
    bool counts_reads;
    const char *log_path;
    bool debug;
};

/* config.c */
const struct config *config(void);
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);

/* topology.c */
const char *tree_root(void);
bool is_kfd(int fd);
int render_node_gpu(int fd);

/* kfd.c */
int kfd_ioctl(unsigned number, void *argument);
void *kfd_mmap(void *address, size_t length, int flags, uint64_t offset);

/* events.c */
void event_set(uint32_t id);

/* clocks.c */
uint64_t host_ns(void);
uint64_t gpu_ticks(unsigned gpu, uint64_t ns);
uint64_t stamp_error_ns(uint64_t ns);

/* reads.c */
void reads_watch(void *ring, uint64_t bytes);
void reads_unwatch(void *ring);
void reads_ignore_this_thread(void);

/* engine.c */
struct queue_layout {
    unsigned gpu;
    bool sdma;
    void *ring;
    uint64_t ring_bytes;
    uint64_t *read_pointer, *write_pointer;
};

int queue_create(const struct queue_layout *layout);
int queue_set_running(unsigned id, bool running);
int queue_destroy(unsigned id);
void doorbells_attach(unsigned gpu, uint64_t *page);
void doorbells_detach(const uint64_t *page);
void alias_add(uint64_t device_address, uint64_t bytes, uint64_t host);
void alias_remove(uint64_t device_address);
