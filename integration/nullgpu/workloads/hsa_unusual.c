/* hsa_unusual WAY
 * Launches 40 kernels through HSA in a way that is legal and rare, and prints what it saw.
 *   counting   pairs count one signal down, which is destroyed once a barrier behind them is done,
 *              while a handler of the program's keeps HSA's own thread busy
 *   bare       the completion signal is a structure of the program's, and none of HSA's
 *   doorbell   the doorbell is written directly
 *   shared     two handles of one ring take turns
 *   extended   the packets have clusters, as on gfx1250 */
#include "hsa_program.h"

#include <hsa/amd_hsa_signal.h>
#include <libgen.h>

enum { KERNELS = 40, EXTENDED_FORMAT = 3 };

static const char *way;
static uint64_t object;
static struct order *orders;

static bool is(const char *name) { return !strcmp(way, name); }

static void submit(hsa_queue_t *queue, uint64_t index, hsa_kernel_dispatch_packet_t packet,
                   unsigned type)
{
    hsa_kernel_dispatch_packet_t *slot =
        (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;
    packet.header = HSA_PACKET_TYPE_INVALID;
    *slot = packet;
    __atomic_store_n(&slot->header, type | 1 << HSA_PACKET_HEADER_BARRIER, __ATOMIC_RELEASE);
    if (is("doorbell"))
        *((amd_signal_t *)queue->doorbell_signal.handle)->hardware_doorbell_ptr = index;
    else
        hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void launch(hsa_queue_t *queue, uint64_t index, hsa_signal_t completion)
{
    *orders = order_for(0, 5000);
    hsa_kernel_dispatch_packet_t packet = {
        .setup = 3,
        .workgroup_size_x = 32,
        .workgroup_size_y = 2,
        .workgroup_size_z = 1,
        .grid_size_x = 64,
        .grid_size_y = 2,
        .grid_size_z = 1,
        .kernel_object = object,
        .kernarg_address = orders++,
        .completion_signal = completion,
    };
    if (is("extended")) {
        /* 5 x 3 x 2 clusters of 4 x 2 x 1 workgroups. */
        packet.setup = EXTENDED_FORMAT | 3 << 8;
        packet.grid_size_x = 5;
        packet.grid_size_y = 3 | 2 << 16;
        packet.grid_size_z = 4 | 2 << 8 | 1 << 16;
    }
    submit(queue, index, packet,
           is("extended") ? HSA_PACKET_TYPE_VENDOR_SPECIFIC : HSA_PACKET_TYPE_KERNEL_DISPATCH);
}

static uint64_t reserve(hsa_queue_t *queue) { return hsa_queue_add_write_index_relaxed(queue, 1); }

static hsa_signal_t new_signal(hsa_signal_value_t value)
{
    hsa_signal_t signal;
    CHECK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

static bool dawdle(hsa_signal_value_t value, void *data)
{
    (void)value, (void)data;
    usleep(50000);
    return false;
}

static void count_down(hsa_queue_t *queue)
{
    CHECK(hsa_amd_signal_async_handler(new_signal(0), HSA_SIGNAL_CONDITION_EQ, 0, dawdle, NULL));
    usleep(5000);
    for (int i = 0; i < KERNELS / 2; i++) {
        hsa_signal_t both = new_signal(2), done = new_signal(1);
        launch(queue, reserve(queue), both);
        launch(queue, reserve(queue), both);
        submit(queue, reserve(queue), (hsa_kernel_dispatch_packet_t){.completion_signal = done},
               HSA_PACKET_TYPE_BARRIER_AND);
        await(done);
        printf("%ld ", hsa_signal_load_scacquire(both));
        CHECK(hsa_signal_destroy(both));
        CHECK(hsa_signal_destroy(done));
    }
}

/* The copy is what hsa_amd_counted_queue_acquire gives. */
static void share(hsa_queue_t *queue)
{
    hsa_queue_t *other = memcpy(aligned_alloc(4096, 4096), queue, 4096);
    for (int i = 0; i < KERNELS / 2; i++) {
        hsa_signal_t done = new_signal(1);
        uint64_t first = reserve(queue), second = reserve(other);
        printf("%lu %lu ", first, second);
        launch(queue, first, (hsa_signal_t){0});
        launch(other, second, done);
        await(done);
    }
}

static void one_by_one(hsa_queue_t *queue)
{
    amd_signal_t *bare = allocate(cpu, gpus[0], KERNELS * sizeof *bare);
    for (int i = 0; i < KERNELS; i++) {
        bare[i] = (amd_signal_t){.kind = AMD_SIGNAL_KIND_USER, .value = 1};
        amd_signal_t *signal = is("bare") ? &bare[i] : (amd_signal_t *)new_signal(1).handle;
        launch(queue, reserve(queue), (hsa_signal_t){(uint64_t)signal});
        while (signal->value > 0)
            usleep(100);
        printf("%ld ", signal->value);
    }
}

int main(int argc, char **argv)
{
    hsa_queue_t *queue;
    REQUIRE(argc == 2);
    way = argv[1];
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(note_agent, NULL));
    object = address_of(load_kernel(gpus[0], dirname(argv[0])));
    orders = allocate(cpu, gpus[0], KERNELS * sizeof *orders);
    CHECK(hsa_queue_create(gpus[0], 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
    (is("counting") ? count_down : is("shared") ? share : one_by_one)(queue);
    puts("done");
}
