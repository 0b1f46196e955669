/* hsa_dispatch [kernels] [way]
 * Plain HSA. On every GPU: a copy of 1 MiB in, some kernels, and a copy of 256 KiB out. Only the
 * last kernel has a completion signal. Their code is in ARCHITECTURE.hsaco beside the program.
 * The ways differ from the usual one, `add`, thus:
 *   store, swap   the write index is raised by a store, or by a compare-and-swap
 *   batch         it is raised for eight packets at once, and the doorbell is rung for the last
 *   early         the last doorbell is rung before its packet is ready
 *   counted       one signal counts all the kernels, and another the two halves of each copy
 *   twice         HSA is shut down, and all is done again */
#include "hsa_program.h"

#include <libgen.h>

static const char *way = "add";

static bool is(const char *name) { return !strcmp(way, name); }

static void reserve(hsa_queue_t *queue, uint64_t index)
{
    if (is("store"))
        hsa_queue_store_write_index_relaxed(queue, hsa_queue_load_write_index_relaxed(queue) + 1);
    else if (is("swap"))
        REQUIRE(hsa_queue_cas_write_index_relaxed(queue, index + 1, 0) == index &&
                hsa_queue_cas_write_index_scacq_screl(queue, index, index + 1) == index);
    else if (!is("batch") || index % 8 == 0)
        REQUIRE(hsa_queue_add_write_index_relaxed(queue, is("batch") ? 8 : 1) == index);
    REQUIRE(hsa_queue_load_write_index_scacquire(queue) > index);
}

static void dispatch(hsa_queue_t *queue, uint64_t index, uint64_t object, struct order *order,
                     hsa_signal_t completion)
{
    reserve(queue, index);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size)
        usleep(100);
    hsa_kernel_dispatch_packet_t *p =
        (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;
    *p = (hsa_kernel_dispatch_packet_t){
        .header = HSA_PACKET_TYPE_INVALID,
        .setup = 2 << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS,
        .workgroup_size_x = 32,
        .workgroup_size_y = 2,
        .workgroup_size_z = 1,
        .grid_size_x = 32 * (index + 1),
        .grid_size_y = 6,
        .grid_size_z = 1,
        .kernel_object = object,
        .kernarg_address = order,
        .completion_signal = completion,
    };
    uint16_t header = HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER |
                      HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                      HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    bool early = is("early") && completion.handle;
    if (early)
        hsa_signal_store_screlease(queue->doorbell_signal, index);
    __atomic_store_n(&p->header, header, __ATOMIC_RELEASE);
    if (!early && (!is("batch") || index % 8 == 7))
        hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void copy(char *to, hsa_agent_t to_agent, char *from, hsa_agent_t from_agent, size_t bytes,
                 hsa_signal_t done)
{
    size_t parts = is("counted") ? 2 : 1, part = bytes / parts;
    hsa_signal_store_screlease(done, parts);
    for (size_t at = 0; at < bytes; at += part)
        CHECK(hsa_amd_memory_async_copy(to + at, to_agent, from + at, from_agent, part, 0, NULL,
                                        done));
    await(done);
    REQUIRE(hsa_signal_load_relaxed(done) == 0);
}

static void exercise(unsigned number, const char *folder, long kernels)
{
    hsa_agent_t gpu = gpus[number];
    uint64_t object = address_of(load_kernel(gpu, folder));
    void *host = allocate(cpu, gpu, 1 << 20), *device = allocate(gpu, gpu, 1 << 20);
    struct order *orders = allocate(cpu, gpu, kernels * sizeof *orders);
    hsa_queue_t *queue;
    hsa_signal_t done;
    CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
    CHECK(hsa_signal_create(1, 0, NULL, &done));

    copy(device, gpu, host, cpu, 1 << 20, done);
    hsa_signal_store_screlease(done, is("counted") ? kernels : 1);
    for (long i = 0; i < kernels; i++) {
        orders[i] = order_for(number, 5000 * (1 + i % 10));
        bool signals = is("counted") || i + 1 == kernels;
        dispatch(queue, i, object, &orders[i], signals ? done : (hsa_signal_t){0});
    }
    await(done);
    copy(host, cpu, device, gpu, 1 << 18, done);

    CHECK(hsa_signal_destroy(done));
    CHECK(hsa_queue_destroy(queue));
}

int main(int argc, char **argv)
{
    const char *folder = dirname(argv[0]);
    way = argc > 2 ? argv[2] : way;
    for (int round = 0; round < (is("twice") ? 2 : 1); round++) {
        gpu_count = 0;
        CHECK(hsa_init());
        CHECK(hsa_iterate_agents(note_agent, NULL));
        for (unsigned i = 0; i < gpu_count; i++)
            exercise(i, folder, argument(argc, argv, 1, 100));
        CHECK(hsa_shut_down());
    }
    return gpu_count ? 0 : 1;
}
