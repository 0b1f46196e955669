/* rccl_smoke [gpus] [rounds]
 * One process drives a communicator over the GPUs. In each round every GPU takes part in an
 * all-reduce, an all-gather and a reduce-scatter, each in a group of its own. */
#include "program.h"

#include <rccl/rccl.h>

enum { MAX_GPUS = 8, COUNT = 1024 };
enum collective { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, COLLECTIVES };

struct rank {
    hipStream_t stream;
    void *in, *out;
};

static ncclResult_t take_part(enum collective which, ncclComm_t comm, const struct rank *r)
{
    switch (which) {
    case ALL_REDUCE:
        return ncclAllReduce(r->in, r->out, COUNT, ncclFloat, ncclSum, comm, r->stream);
    case ALL_GATHER: return ncclAllGather(r->in, r->out, COUNT, ncclFloat, comm, r->stream);
    default: return ncclReduceScatter(r->in, r->out, COUNT, ncclFloat, ncclSum, comm, r->stream);
    }
}

int main(int argc, char **argv)
{
    int gpus = argument(argc, argv, 1, 2);
    long rounds = argument(argc, argv, 2, 1);
    struct rank ranks[MAX_GPUS];
    ncclComm_t comms[MAX_GPUS];

    REQUIRE(gpus <= MAX_GPUS);
    for (int gpu = 0; gpu < gpus; gpu++) {
        REQUIRE(hipSetDevice(gpu) == hipSuccess);
        REQUIRE(hipStreamCreate(&ranks[gpu].stream) == hipSuccess);
        REQUIRE(hipMalloc(&ranks[gpu].in, gpus * COUNT * sizeof(float)) == hipSuccess);
        REQUIRE(hipMalloc(&ranks[gpu].out, gpus * COUNT * sizeof(float)) == hipSuccess);
    }
    REQUIRE(ncclCommInitAll(comms, gpus, NULL) == ncclSuccess);

    for (long i = 0; i < rounds * COLLECTIVES; i++) {
        REQUIRE(ncclGroupStart() == ncclSuccess);
        for (int gpu = 0; gpu < gpus; gpu++)
            REQUIRE(take_part(i % COLLECTIVES, comms[gpu], &ranks[gpu]) == ncclSuccess);
        REQUIRE(ncclGroupEnd() == ncclSuccess);
    }

    for (int gpu = 0; gpu < gpus; gpu++)
        REQUIRE(hipStreamSynchronize(ranks[gpu].stream) == hipSuccess);
    for (int gpu = 0; gpu < gpus; gpu++)
        REQUIRE(ncclCommDestroy(comms[gpu]) == ncclSuccess);
}
