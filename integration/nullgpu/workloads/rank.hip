// rank [steps] [hang]
// A rank of a job, on every GPU that it sees. It takes 3 MiB of each, and runs a kernel that needs
// scratch. In each "step N" it copies 1 MiB in, runs timed_kernel on two streams at once and then a
// kernel that is named as RCCL's is, and waits. With hang = 1, it then launches one more of those
// that never ends, prints "waiting" and waits; with 2 it does the same without the launch.
#include "hip_program.h"

#include <string>
#include <vector>

extern "C" __global__ void ncclDevKernel_Generic(order) {}

extern "C" __global__ void scratch_kernel(int *out, unsigned pick)
{
    volatile int words[8];
    for (unsigned i = 0; i < 8; i++)
        words[i] = i + threadIdx.x;
    *out = words[pick % 8];
}

struct Gpu {
    hipStream_t streams[2];
    int *memory;
};

int main(int argc, char **argv)
{
    long steps = argument(argc, argv, 1, 10), hang = argument(argc, argv, 2, 0);
    int count;
    void *host;
    CHECK(hipGetDeviceCount(&count));
    CHECK(hipHostMalloc(&host, 1 << 20));
    std::vector<Gpu> gpus(count);
    for (int index = 0; index < count; index++) {
        Gpu &gpu = gpus[index];
        CHECK(hipSetDevice(index));
        for (hipStream_t &stream : gpu.streams)
            CHECK(hipStreamCreate(&stream));
        CHECK(hipMalloc(&gpu.memory, 3 << 20));
        scratch_kernel<<<1, 64, 0, gpu.streams[0]>>>(gpu.memory, 0);
    }
    for (long step = 0; step < steps; step++) {
        Range range(("step " + std::to_string(step)).c_str());
        for (int index = 0; index < count; index++) {
            auto [first, second] = gpus[index].streams;
            CHECK(hipSetDevice(index));
            CHECK(hipMemcpyAsync(gpus[index].memory, host, 1 << 20, hipMemcpyHostToDevice, first));
            launch(first, 0, 1, 2000000 * (index + 1));
            launch(second, 1, 1, 2000000);
            ncclDevKernel_Generic<<<1, 64, 0, first>>>(order_for(2, 500000));
            CHECK(hipDeviceSynchronize());
        }
    }
    if (!hang)
        return 0;
    let_the_runtime_report();
    if (hang == 1)
        ncclDevKernel_Generic<<<1, 64, 0, gpus.back().streams[0]>>>(order_for(2, FOREVER));
    puts("waiting");
    fflush(stdout);
    CHECK(hipDeviceSynchronize());
    pause();
}
