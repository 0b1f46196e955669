// Stands in for RCCL, which takes long to start. It launches as RCCL does, and moves no data.
//
// A kernel takes 100 µs, and has as many workgroups as the counts of its operations add up to. It
// runs eight operations at most. All that is wrong with a call is a negative type. The count
// NEVER_ENDS gives a kernel that hangs, NEVER_RETURNS a call that does, and SLOW a kernel of 1 s.
#include "../workloads/hip_program.h"
#include "rccl.h"

#include <dlfcn.h>
#include <sys/random.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

enum : size_t { PER_KERNEL = 8, NEVER_ENDS = 9999, NEVER_RETURNS = 9998, SLOW = 9997 };

extern "C" __global__ void ncclDevKernel_Generic(order) {}

struct communicator {
    int rank, ranks;
    bool blocks = true;
    std::atomic<int> state{SUCCESS};
    std::vector<size_t> counts{};
    hipStream_t stream{};
};

static thread_local struct Group {
    int depth = 0, error = SUCCESS;
    std::vector<comm_t> members;
    std::vector<std::function<void()>> jobs;
} group;

static void run(const Group &ended)
{
    for (const auto &job : ended.jobs)
        job();
    // The last communicator first, as RCCL has it for those of one process.
    for (auto comm = ended.members.rbegin(); comm != ended.members.rend(); ++comm) {
        auto counts = std::move((*comm)->counts);
        CHECK(hipSetDevice(hipGetStreamDeviceId((*comm)->stream)));
        for (auto first = counts.begin(); first < counts.end(); first += PER_KERNEL) {
            size_t sum = std::accumulate(first, std::min(first + PER_KERNEL, counts.end()), 0ul);
            while (sum == NEVER_RETURNS)
                pause();
            uint64_t ns = sum == NEVER_ENDS ? FOREVER : sum == SLOW ? 1000000000 : 100000;
            ncclDevKernel_Generic<<<sum ?: 1, 1, 0, (*comm)->stream>>>(order_for(0, ns));
        }
        (*comm)->state = SUCCESS;
    }
}

static void join(comm_t comm)
{
    if (std::find(group.members.begin(), group.members.end(), comm) == group.members.end())
        group.members.push_back(comm);
}

static int enqueue(size_t count, int type, comm_t comm, hipStream_t stream,
                   bool is_collective = true)
{
    ncclGroupStart();
    if (type < 0) {
        group.error = INVALID_ARGUMENT;
    } else if (is_collective && comm->ranks == 1) {
        launch(stream, 0, 1);
    } else if (count || !is_collective) {
        join(comm);
        comm->counts.push_back(count);
        comm->stream = stream;
    }
    return ncclGroupEnd() ?: group.error;
}

static int make_child(comm_t parent, comm_t *child, int rank, int ranks)
{
    *child = nullptr;
    ncclGroupStart();
    join(parent);
    if (ranks)
        group.jobs.push_back([=] { *child = new communicator{rank, ranks, parent->blocks}; });
    return ncclGroupEnd();
}

static int with_all(size_t count, int type, comm_t comm, hipStream_t stream)
{
    ncclGroupStart();
    ncclSend(nullptr, count, type, 0, comm, stream);
    ncclRecv(nullptr, count, type, 0, comm, stream);
    return ncclGroupEnd();
}

extern "C" {

// Not RCCL's: a kernel of the program's own, and the file in which the library finds itself.
void stand_in_launch(hipStream_t stream) { launch(stream, 0, 1); }

const char *stand_in_file()
{
    Dl_info info;
    return dladdr(reinterpret_cast<void *>(ncclCommInitRank), &info) ? info.dli_fname : "";
}

int ncclGroupStart()
{
    group.depth++;
    return SUCCESS;
}

int ncclGroupEnd()
{
    if (!group.depth)
        return INVALID_USAGE;
    if (--group.depth)
        return SUCCESS;
    Group ended = std::exchange(group, {});
    if (ended.error) {
        for (comm_t comm : ended.members)
            comm->counts.clear();
        return ended.error;
    }
    if (ended.members.empty() || ended.members[0]->blocks) {
        run(ended);
        return SUCCESS;
    }
    for (comm_t comm : ended.members)
        comm->state = IN_PROGRESS;
    std::thread([ended] {
        usleep(20000);
        run(ended);
    }).detach();
    return IN_PROGRESS;
}

int ncclGetUniqueId(unique_id *id) { return getrandom(id, sizeof *id, 0) != sizeof *id; }

int ncclCommInitRankConfig(comm_t *comm, int ranks, unique_id, int rank, config *config)
{
    if (rank >= ranks)
        return INVALID_ARGUMENT;
    *comm = new communicator{rank, ranks, !config || config->blocking};
    launch_and_wait(1);
    return (*comm)->blocks ? SUCCESS : IN_PROGRESS;
}

int ncclCommInitRank(comm_t *comm, int ranks, unique_id id, int rank)
{
    return ncclCommInitRankConfig(comm, ranks, id, rank, nullptr);
}

int ncclCommInitRankScalable(comm_t *comm, int ranks, int rank, int, unique_id *ids, config *config)
{
    return ncclCommInitRankConfig(comm, ranks, *ids, rank, config);
}

int ncclCommInitAll(comm_t *comms, int ranks, const int *)
{
    for (int rank = 0; rank < ranks; rank++)
        ncclCommInitRank(&comms[rank], ranks, {}, rank);
    return SUCCESS;
}

// Each colour has half of the ranks, and the key is the new rank.
int ncclCommSplit(comm_t parent, int colour, int key, comm_t *child, config *)
{
    return make_child(parent, child, key, colour < 0 ? 0 : parent->ranks / 2);
}

int ncclCommShrink(comm_t parent, int *excluded, int count, comm_t *child, config *, int)
{
    auto is_before = [&](int rank) { return rank < parent->rank; };
    int before = std::count_if(excluded, excluded + count, is_before);
    return make_child(parent, child, parent->rank - before, parent->ranks - count);
}

int ncclCommDestroy(comm_t comm)
{
    delete comm;
    return SUCCESS;
}

int ncclCommCount(comm_t comm, int *count) { return *count = comm->ranks, SUCCESS; }

int ncclCommUserRank(comm_t comm, int *rank) { return *rank = comm->rank, SUCCESS; }

int ncclCommGetAsyncError(comm_t comm, int *state) { return *state = comm->state, SUCCESS; }

int ncclAllReduce(void *, void *, size_t count, int type, int, comm_t comm, hipStream_t stream)
{
    return enqueue(count, type, comm, stream);
}

int ncclReduceScatter(void *, void *, size_t count, int type, int, comm_t comm, hipStream_t stream)
{
    return enqueue(count, type, comm, stream);
}

int ncclReduce(void *, void *, size_t count, int type, int, int, comm_t comm, hipStream_t stream)
{
    return enqueue(count, type, comm, stream);
}

int ncclAllGather(void *, void *, size_t count, int type, comm_t comm, hipStream_t stream)
{
    return enqueue(count, type, comm, stream);
}

int ncclBroadcast(void *, void *, size_t count, int type, int, comm_t comm, hipStream_t stream)
{
    return enqueue(count, type, comm, stream);
}

int ncclBcast(void *data, size_t count, int type, int root, comm_t comm, hipStream_t stream)
{
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

int ncclSend(void *, size_t count, int type, int, comm_t comm, hipStream_t stream)
{
    return enqueue(count, type, comm, stream, false);
}

int ncclRecv(void *, size_t count, int type, int, comm_t comm, hipStream_t stream)
{
    return enqueue(count, type, comm, stream, false);
}

int ncclAllToAll(void *, void *, size_t count, int type, comm_t comm, hipStream_t stream)
{
    return with_all(count, type, comm, stream);
}

int ncclAllToAllv(void *, size_t *counts, size_t *, void *, size_t *, size_t *, int type,
                  comm_t comm, hipStream_t stream)
{
    return with_all(counts[0], type, comm, stream);
}

int ncclGather(void *, void *, size_t count, int type, int, comm_t comm, hipStream_t stream)
{
    return with_all(count, type, comm, stream);
}

int ncclScatter(void *, void *, size_t count, int type, int, comm_t comm, hipStream_t stream)
{
    return with_all(count, type, comm, stream);
}
}
