// collectives
// Stands in for RCCL, which needs a real GPU: it gives the SDK a table of functions as RCCL does,
// and calls through it. Three all-reduces of 1,024 ncclFloat16 each launch a kernel, and so does
// the end of a group with a send of 10 ncclInt64 to rank 3. The communicator is 0xc0ffee.
// As librccl-table.so, it exports an all-reduce that goes through the table.
#include "../workloads/hip_program.h"

#include <rocprofiler-register/rocprofiler-register.h>
#include <rocprofiler-sdk/rccl/details/api_trace.h>

extern "C" __global__ void ncclDevKernel_Generic(order) {}

ROCPROFILER_REGISTER_DEFINE_IMPORT(rccl, 22200)

static hipStream_t stream;

static ncclResult_t run()
{
    ncclDevKernel_Generic<<<1, 64, 0, stream>>>(order_for(1, 20000));
    return ncclSuccess;
}

static rcclApiFuncTable rccl;

static void register_table()
{
    rccl.size = sizeof rccl;
    rccl.ncclAllReduce_fn = [](auto...) { return run(); };
    rccl.ncclSend_fn = [](auto...) { return ncclSuccess; };
    rccl.ncclGroupStart_fn = [] { return ncclSuccess; };
    rccl.ncclGroupEnd_fn = run;
    rccl.ncclCommDestroy_fn = [](auto...) { return ncclInvalidArgument; };
    void *table = &rccl;
    rocprofiler_register_library_indentifier_t id{};
    rocprofiler_register_library_api_table("rccl", &ROCPROFILER_REGISTER_IMPORT_FUNC(rccl), 22200,
                                           &table, 1, &id);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int, ncclUniqueId, int)
{
    register_table();
    *comm = reinterpret_cast<ncclComm *>(0xc0ffee);
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, hipStream_t on)
{
    return rccl.ncclAllReduce_fn(from, to, count, type, op, const_cast<ncclComm *>(comm), on);
}

int main()
{
    register_table();
    void *data;
    auto comm = reinterpret_cast<ncclComm *>(0xc0ffee);
    CHECK(hipMalloc(&data, 2048));
    CHECK(hipStreamCreate(&stream));
    for (int step = 0; step < 3; step++)
        rccl.ncclAllReduce_fn(data, data, 1024, ncclFloat16, ncclMax, comm, stream);
    rccl.ncclGroupStart_fn();
    rccl.ncclSend_fn(data, 10, ncclInt64, 3, comm, stream);
    rccl.ncclGroupEnd_fn();
    launch(stream, 1, 2);
    CHECK(hipStreamSynchronize(stream));
    rccl.ncclCommDestroy_fn(comm);
}
