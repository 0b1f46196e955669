// server [seconds] [pause in ms]
// 32 threads share 8 streams. Each serves requests until the time is up: allocate, copy in,
// simple_kernel, copy out, wait, free, pause. Prints "serving" once each has served one.
#include "hip_program.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

using namespace std::chrono;

constexpr unsigned THREADS = 32, STREAMS = 8, BLOCK = 256, COUNT = 65536;

__global__ void simple_kernel(order, float *data)
{
    data[blockIdx.x * blockDim.x + threadIdx.x] += 1.0f;
}

static void serve(hipStream_t stream, unsigned number, steady_clock::time_point until,
                  milliseconds pause)
{
    constexpr size_t bytes = COUNT * sizeof(float);
    float *host, *device;
    CHECK(hipHostMalloc(&host, bytes));
    static std::atomic<unsigned> serving;
    for (bool first = true; steady_clock::now() < until; first = false) {
        CHECK(hipMalloc(&device, bytes));
        CHECK(hipMemcpyAsync(device, host, bytes, hipMemcpyHostToDevice, stream));
        simple_kernel<<<COUNT / BLOCK, BLOCK, 0, stream>>>(order_for(number, 0), device);
        CHECK(hipMemcpyAsync(host, device, bytes, hipMemcpyDeviceToHost, stream));
        CHECK(hipStreamSynchronize(stream));
        CHECK(hipFree(device));
        if (first && ++serving == THREADS)
            puts("serving"), fflush(stdout);
        std::this_thread::sleep_for(pause);
    }
    CHECK(hipHostFree(host));
}

int main(int argc, char **argv)
{
    auto until = steady_clock::now() + seconds(argument(argc, argv, 1, 30));
    milliseconds pause(argument(argc, argv, 2, 100));
    hipStream_t streams[STREAMS];
    for (hipStream_t &stream : streams)
        CHECK(hipStreamCreate(&stream));

    std::vector<std::thread> workers;
    for (unsigned t = 0; t < THREADS; t++)
        workers.emplace_back(serve, streams[t % STREAMS], t % STREAMS, until, pause);
    for (std::thread &worker : workers)
        worker.join();
}
