/* rccl_script [LIBRARY]
 * Does the words on each line of its input, and then prints the statuses that were not success. It
 * calls the RCCL that it is linked with, or what dlsym finds in LIBRARY.
 *
 * Communicators are numbered from 0 as they are made. Each has a stream, and becomes the current
 * one. id:FILE                        makes an ID, and stores it init:FILE:RANK:RANKS waits for the
 * ID; also `nonblocking` and `scalable` all:RANKS                      a communicator for each GPU
 *   split:COLOUR:KEY shrink:RANK destroy
 *   use:N stream:N device:N type:N
 *   { }                            a group
 *   allreduce:COUNT                also allgather, reducescatter, alltoall, alltoallv
 *   broadcast:COUNT:ROOT           also bcast, reduce, gather, scatter
 *   send:COUNT:PEER recv:COUNT:PEER
 *   settle wait                    waits for a non-blocking call; for the stream
 *   capture instantiate replay:N   a graph of the current stream
 *   block                          holds the stream up for good
 *   meet:FILE:N                    waits until the file has been met so often
 *   own file                       the stand-in's other functions
 *   pause resume sleep:MS
 */
#pragma once

#include "../workloads/program.h"
#include "rccl.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_COMMS = 16, BUFFER_BYTES = 8 << 20, SUM = 0 };

static void *library, *data;
static comm_t comms[MAX_COMMS];
static hipStream_t streams[MAX_COMMS], stream;
static hipGraphExec_t executable;
static int made, current, type = FLOAT32;

static void *named(const char *name)
{
    void *function = dlsym(library, name);
    REQUIRE(function);
    return function;
}

#define RCCL(name, ...)                                                                            \
    (library ? ((__typeof__(&name))named(#name))(__VA_ARGS__) : name(__VA_ARGS__))
#define IS(text) (!strcmp(word, text))

static void append(const char *path, const void *bytes, long count)
{
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    REQUIRE(write(file, bytes, count) == count && !close(file));
}

static void await_size(const char *path, long bytes)
{
    for (struct stat found; stat(path, &found) || found.st_size < bytes;)
        usleep(200);
}

static comm_t *new_comm(void)
{
    REQUIRE(made < MAX_COMMS && !hipStreamCreateWithFlags(&streams[made], hipStreamNonBlocking));
    REQUIRE(data || !hipMalloc(&data, 2 * BUFFER_BYTES));
    stream = streams[current = made++];
    return &comms[current];
}

static int init(const char *word, const char *path, int rank, int ranks)
{
    struct config config = {sizeof config, 0xcafebeef, 21400, !IS("nonblocking")};
    unique_id id;
    await_size(path, sizeof id);
    int file = open(path, O_RDONLY);
    REQUIRE(read(file, &id, sizeof id) == sizeof id && !close(file));
    if (IS("init"))
        return RCCL(ncclCommInitRank, new_comm(), ranks, id, rank);
    if (IS("scalable"))
        return RCCL(ncclCommInitRankScalable, new_comm(), ranks, rank, 1, &id, NULL);
    return RCCL(ncclCommInitRankConfig, new_comm(), ranks, id, rank, &config);
}

static int init_all(int ranks)
{
    for (int gpu = 0; gpu < ranks; gpu++) {
        REQUIRE(!hipSetDevice(gpu));
        new_comm();
    }
    return RCCL(ncclCommInitAll, &comms[made - ranks], ranks, NULL);
}

static void never_return(void *unused)
{
    for ((void)unused;;)
        pause();
}

/* -1 if the word is none of these. */
static int exchange(const char *word, size_t count, int other)
{
    comm_t comm = comms[current];
    void *out = (char *)data + BUFFER_BYTES;
    size_t counts[MAX_COMMS], places[MAX_COMMS];
    for (int rank = 0; rank < MAX_COMMS; rank++)
        counts[rank] = count, places[rank] = rank * count;
    if (IS("allreduce"))
        return RCCL(ncclAllReduce, data, out, count, type, SUM, comm, stream);
    if (IS("reducescatter"))
        return RCCL(ncclReduceScatter, data, out, count, type, SUM, comm, stream);
    if (IS("reduce"))
        return RCCL(ncclReduce, data, out, count, type, SUM, other, comm, stream);
    if (IS("allgather"))
        return RCCL(ncclAllGather, data, out, count, type, comm, stream);
    if (IS("alltoall"))
        return RCCL(ncclAllToAll, data, out, count, type, comm, stream);
    if (IS("alltoallv"))
        return RCCL(ncclAllToAllv, data, counts, places, out, counts, places, type, comm, stream);
    if (IS("broadcast"))
        return RCCL(ncclBroadcast, data, out, count, type, other, comm, stream);
    if (IS("gather"))
        return RCCL(ncclGather, data, out, count, type, other, comm, stream);
    if (IS("scatter"))
        return RCCL(ncclScatter, data, out, count, type, other, comm, stream);
    if (IS("bcast"))
        return RCCL(ncclBcast, data, count, type, other, comm, stream);
    if (IS("send"))
        return RCCL(ncclSend, data, count, type, other, comm, stream);
    if (IS("recv"))
        return RCCL(ncclRecv, out, count, type, other, comm, stream);
    return -1;
}

static int perform(const char *word, const char *text, int first, int second, int third)
{
    comm_t comm = comms[current];
    int status = 0;
    if (IS("id")) {
        unique_id id;
        status = RCCL(ncclGetUniqueId, &id);
        append(text, &id, sizeof id);
    } else if (IS("init") || IS("nonblocking") || IS("scalable")) {
        status = init(word, text, second, third);
    } else if (IS("all")) {
        status = init_all(first);
    } else if (IS("split")) {
        status = RCCL(ncclCommSplit, comm, first, second, new_comm(), NULL);
    } else if (IS("shrink")) {
        status = RCCL(ncclCommShrink, comm, &first, 1, new_comm(), NULL, 0);
    } else if (IS("destroy")) {
        status = RCCL(ncclCommDestroy, comm);
    } else if (IS("use")) {
        stream = streams[current = first];
    } else if (IS("stream")) {
        stream = streams[first];
    } else if (IS("device")) {
        status = hipSetDevice(first);
    } else if (IS("type")) {
        type = first;
    } else if (IS("{")) {
        status = RCCL(ncclGroupStart);
    } else if (IS("}")) {
        status = RCCL(ncclGroupEnd);
    } else if (IS("settle")) {
        while (!RCCL(ncclCommGetAsyncError, comm, &status) && status == IN_PROGRESS)
            usleep(200);
    } else if (IS("wait")) {
        status = hipStreamSynchronize(stream);
    } else if (IS("capture")) {
        status = hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed);
    } else if (IS("instantiate")) {
        hipGraph_t graph;
        status = hipStreamEndCapture(stream, &graph)
                     ?: hipGraphInstantiate(&executable, graph, NULL, NULL, 0);
    } else if (IS("replay")) {
        while (first-- && !status)
            status = hipGraphLaunch(executable, stream);
    } else if (IS("block")) {
        status = hipLaunchHostFunc(stream, never_return, NULL);
    } else if (IS("meet")) {
        append(text, "x", 1);
        await_size(text, second);
    } else if (IS("own")) {
        ((void (*)(hipStream_t))named("stand_in_launch"))(stream);
    } else if (IS("file")) {
        printf("%s", ((const char *(*)(void))named("stand_in_file"))());
    } else if (IS("pause") || IS("resume")) {
        const char *name = IS("pause") ? "roctxProfilerPause" : "roctxProfilerResume";
        status = ((int (*)(uint64_t))named(name))(0);
    } else if (IS("sleep")) {
        usleep(1000 * first);
    } else {
        REQUIRE((status = exchange(word, first, second)) >= 0);
    }
    return status;
}

int main(int argc, char **argv)
{
    REQUIRE(argc < 2 || (library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL)));
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0; puts(""), fflush(stdout)) {
        for (char *rest = line, *word; (word = strsep(&rest, " \n"));) {
            const char *parts[4];
            for (int index = 0; index < 4; index++)
                parts[index] = strsep(&word, ":") ?: "";
            int status = *parts[0] ? perform(parts[0], parts[1], atoi(parts[1]), atoi(parts[2]),
                                             atoi(parts[3]))
                                   : 0;
            if (status)
                printf("%d ", status);
        }
    }
    return 0;
}
