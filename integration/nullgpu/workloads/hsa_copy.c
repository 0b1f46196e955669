/* hsa_copy [bytes] [rounds]
 * Plain HSA. On every GPU: a host-to-device copy and a dependent copy back,
 * checked byte for byte, then a barrier packet on a user queue. */
#include "hsa_program.h"

static void submit_barrier(hsa_queue_t *queue, hsa_signal_t after, hsa_signal_t completion)
{
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    hsa_barrier_and_packet_t *p =
        (hsa_barrier_and_packet_t *)queue->base_address + index % queue->size;
    memset(p->dep_signal, 0, sizeof p->dep_signal);
    p->dep_signal[0] = after;
    p->completion_signal = completion;
    __atomic_store_n(&p->header, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void exercise(unsigned number, size_t bytes, unsigned rounds)
{
    hsa_agent_t gpu = gpus[number];
    char name[64];
    char *source = allocate(cpu, gpu, bytes), *result = allocate(cpu, gpu, bytes);
    void *device = allocate(gpu, gpu, bytes);
    hsa_signal_t sent, returned, passed;
    hsa_queue_t *queue;
    hsa_amd_profiling_async_copy_time_t up = {0}, down = {0};

    CHECK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, name));
    CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
    for (unsigned round = 0; round < rounds; round++) {
        memset(source, round + 1, bytes);
        CHECK(hsa_signal_create(1, 0, NULL, &sent));
        CHECK(hsa_signal_create(1, 0, NULL, &returned));
        CHECK(hsa_signal_create(1, 0, NULL, &passed));
        submit_barrier(queue, returned, passed);
        CHECK(hsa_amd_memory_async_copy(device, gpu, source, cpu, bytes, 0, NULL, sent));
        CHECK(hsa_amd_memory_async_copy(result, cpu, device, gpu, bytes, 1, &sent, returned));
        await(passed);
        CHECK(hsa_amd_profiling_get_async_copy_time(sent, &up));
        CHECK(hsa_amd_profiling_get_async_copy_time(returned, &down));
        if (memcmp(source, result, bytes) || down.start < up.end) {
            fprintf(stderr, "gpu %u: round %u came back wrong or out of order\n", number, round);
            exit(1);
        }
        CHECK(hsa_signal_destroy(sent));
        CHECK(hsa_signal_destroy(returned));
        CHECK(hsa_signal_destroy(passed));
    }
    printf("gpu %u (%s): %u round trips of %zu bytes ok; last took %lu + %lu ns\n", number, name,
           rounds, bytes, up.end - up.start, down.end - down.start);
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_amd_memory_pool_free(source));
    CHECK(hsa_amd_memory_pool_free(result));
    CHECK(hsa_amd_memory_pool_free(device));
}

int main(int argc, char **argv)
{
    size_t bytes = argument(argc, argv, 1, 1 << 20);
    unsigned rounds = argument(argc, argv, 2, 4);
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(note_agent, NULL));
    CHECK(hsa_amd_profiling_async_copy_enable(true));
    for (unsigned i = 0; i < gpu_count; i++)
        exercise(i, bytes, rounds);
    CHECK(hsa_shut_down());
    return gpu_count ? 0 : 1;
}
