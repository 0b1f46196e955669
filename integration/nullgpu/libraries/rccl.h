/* The part of RCCL's interface that the tests use. Its enumerations are plain numbers here. */
#pragma once

#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__
#endif
#include <hip/hip_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SUCCESS = 0, INVALID_ARGUMENT = 4, INVALID_USAGE = 5, IN_PROGRESS = 7, FLOAT32 = 7 };

typedef struct communicator *comm_t;
typedef struct {
    char bytes[128];
} unique_id;

/* How ncclConfig_t began in NCCL 2.14. */
struct config {
    size_t size;
    unsigned magic, version;
    int blocking;
};

int ncclGetUniqueId(unique_id *);
int ncclCommInitRank(comm_t *, int ranks, unique_id, int rank);
int ncclCommInitRankConfig(comm_t *, int ranks, unique_id, int rank, struct config *);
int ncclCommInitRankScalable(comm_t *, int ranks, int rank, int ids, unique_id *, struct config *);
int ncclCommInitAll(comm_t *, int ranks, const int *devices);
int ncclCommSplit(comm_t, int colour, int key, comm_t *, struct config *);
int ncclCommShrink(comm_t, int *excluded, int count, comm_t *, struct config *, int flags);
int ncclCommDestroy(comm_t);
int ncclCommCount(comm_t, int *);
int ncclCommUserRank(comm_t, int *);
int ncclCommGetAsyncError(comm_t, int *);
int ncclGroupStart(void);
int ncclGroupEnd(void);

int ncclAllReduce(void *, void *, size_t, int type, int op, comm_t, hipStream_t);
int ncclReduceScatter(void *, void *, size_t, int type, int op, comm_t, hipStream_t);
int ncclReduce(void *, void *, size_t, int type, int op, int root, comm_t, hipStream_t);
int ncclAllGather(void *, void *, size_t, int type, comm_t, hipStream_t);
int ncclAllToAll(void *, void *, size_t, int type, comm_t, hipStream_t);
int ncclAllToAllv(void *, size_t *counts, size_t *, void *, size_t *, size_t *, int type, comm_t,
                  hipStream_t);
int ncclBroadcast(void *, void *, size_t, int type, int root, comm_t, hipStream_t);
int ncclGather(void *, void *, size_t, int type, int root, comm_t, hipStream_t);
int ncclScatter(void *, void *, size_t, int type, int root, comm_t, hipStream_t);
int ncclBcast(void *, size_t, int type, int root, comm_t, hipStream_t);
int ncclSend(void *, size_t, int type, int peer, comm_t, hipStream_t);
int ncclRecv(void *, size_t, int type, int peer, comm_t, hipStream_t);

#ifdef __cplusplus
}
#endif
