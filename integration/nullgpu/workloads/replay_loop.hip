// replay_loop [replays] [nodes]
// Times replays of a graph of empty kernels, after two untimed replays. Each is waited for, and
// only the launch is timed.
#include "hip_program.h"

__global__ void empty_kernel() {}

int main(int argc, char **argv)
{
    long replays = argument(argc, argv, 1, 200), nodes = argument(argc, argv, 2, 500);
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (long i = 0; i < nodes; i++)
        empty_kernel<<<1, 1, 0, stream>>>();
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));

    Stopwatch watch;
    for (long i = -2; i < replays; i++) {
        watch.start();
        CHECK(hipGraphLaunch(executable, stream));
        if (i >= 0)
            watch.stop();
        CHECK(hipStreamSynchronize(stream));
    }
    watch.print(replays * nodes, "nodes");
    let_streams_go();
}
