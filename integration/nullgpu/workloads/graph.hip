// graph [replays] [kernels]
// Captures a copy, some kernels and a copy back into a graph, and replays it.
#include "hip_program.h"

__global__ void graph_scale(order, float *data, float factor) { data[threadIdx.x] *= factor; }

__global__ void graph_shift(order, float *data, float offset) { data[threadIdx.x] += offset; }

int main(int argc, char **argv)
{
    long replays = argument(argc, argv, 1, 5), kernels = argument(argc, argv, 2, 3);
    constexpr size_t BYTES = 1 << 20;
    float *host, *device, milliseconds;
    hipStream_t stream;
    hipEvent_t before, after;
    hipGraph_t graph;
    hipGraphExec_t executable;

    CHECK(hipHostMalloc(&host, BYTES));
    CHECK(hipMalloc(&device, BYTES));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipEventCreate(&before));
    CHECK(hipEventCreate(&after));

    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    CHECK(hipMemcpyAsync(device, host, BYTES, hipMemcpyHostToDevice, stream));
    for (long i = 0; i < kernels; i++)
        (i % 2 ? graph_shift : graph_scale)<<<i + 1, 64, 0, stream>>>(order_for(0, 0), device,
                                                                      2.0f);
    CHECK(hipMemcpyAsync(host, device, BYTES, hipMemcpyDeviceToHost, stream));
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));

    CHECK(hipEventRecord(before, stream));
    for (long i = 0; i < replays; i++)
        CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipEventRecord(after, stream));
    CHECK(hipEventSynchronize(after));
    CHECK(hipEventElapsedTime(&milliseconds, before, after));
    printf("%ld replays of %ld kernels in %.3f ms\n", replays, kernels, milliseconds);

    CHECK(hipGraphExecDestroy(executable));
    CHECK(hipGraphDestroy(graph));
    CHECK(hipEventDestroy(before));
    CHECK(hipEventDestroy(after));
    CHECK(hipStreamDestroy(stream));
    CHECK(hipFree(device));
    CHECK(hipHostFree(host));
    let_streams_go();
}
