// streams [threads] [streams] [iterations] [elements]
// On every GPU, each thread feeds its own streams: copy in, simple_kernel, copy out.
// Launches in all: GPUs x threads x streams x iterations.
#include "hip_program.h"

#include <atomic>
#include <thread>
#include <vector>

constexpr unsigned BLOCK = 256;

__global__ void simple_kernel(order, float *data, unsigned count)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        data[i] += 1.0f;
}

struct Lane {
    hipStream_t stream;
    unsigned number;
    float *host, *device;
};

static std::atomic<unsigned> lane_count;

static void feed(int gpu, long streams, long iterations, unsigned count)
{
    size_t bytes = count * sizeof(float);
    std::vector<Lane> lanes(streams);
    CHECK(hipSetDevice(gpu));
    for (Lane &lane : lanes) {
        lane.number = lane_count++;
        CHECK(hipStreamCreate(&lane.stream));
        CHECK(hipHostMalloc(&lane.host, bytes));
        CHECK(hipMalloc(&lane.device, bytes));
    }
    for (long i = 0; i < iterations; i++) {
        for (Lane &lane : lanes) {
            CHECK(
                hipMemcpyAsync(lane.device, lane.host, bytes, hipMemcpyHostToDevice, lane.stream));
            simple_kernel<<<(count + BLOCK - 1) / BLOCK, BLOCK, 0, lane.stream>>>(
                order_for(lane.number, 0), lane.device, count);
            CHECK(hipGetLastError());
            CHECK(
                hipMemcpyAsync(lane.host, lane.device, bytes, hipMemcpyDeviceToHost, lane.stream));
        }
    }
    for (Lane &lane : lanes) {
        CHECK(hipStreamSynchronize(lane.stream));
        CHECK(hipFree(lane.device));
        CHECK(hipHostFree(lane.host));
        CHECK(hipStreamDestroy(lane.stream));
    }
}

int main(int argc, char **argv)
{
    long threads = argument(argc, argv, 1, 2), streams = argument(argc, argv, 2, 2);
    long iterations = argument(argc, argv, 3, 10), count = argument(argc, argv, 4, 65536);
    int gpus;
    CHECK(hipGetDeviceCount(&gpus));

    std::vector<std::thread> workers;
    for (int gpu = 0; gpu < gpus; gpu++)
        for (long t = 0; t < threads; t++)
            workers.emplace_back(feed, gpu, streams, iterations, count);
    for (std::thread &worker : workers)
        worker.join();
    printf("%ld launches on %d GPU(s)\n", gpus * threads * streams * iterations, gpus);
    let_streams_go();
}
