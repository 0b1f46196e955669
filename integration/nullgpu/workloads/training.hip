// training [steps] [slow step] [milliseconds of rest in each step]
// Each "step N" holds "load" (a copy), "forward" and "backward" (4 of "layer" each, with a kernel)
// and "optimizer" (a kernel). It waits only after the step's range has closed, so kernels run
// after the ranges that launched them. The slow step's kernels take ten times as long.
#include "hip_program.h"

#include <string>

static void pass(const char *name, hipStream_t stream, uint64_t ns)
{
    Range range(name);
    for (int i = 0; i < 4; i++) {
        Range layer("layer");
        launch(stream, 0, 1, ns);
    }
}

int main(int argc, char **argv)
{
    long steps = argument(argc, argv, 1, 10), slow = argument(argc, argv, 2, 7);
    long rest_ms = argument(argc, argv, 3, 0);
    constexpr size_t BYTES = 1 << 20;
    void *host, *device;
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipHostMalloc(&host, BYTES));
    CHECK(hipMalloc(&device, BYTES));
    for (long i = 0; i < steps; i++) {
        uint64_t ns = i == slow ? 2000000 : 200000;
        {
            Range step(("step " + std::to_string(i)).c_str());
            {
                Range load("load");
                CHECK(hipMemcpyAsync(device, host, BYTES, hipMemcpyHostToDevice, stream));
            }
            pass("forward", stream, ns);
            pass("backward", stream, 2 * ns);
            Range optimizer("optimizer");
            launch(stream, 0, 1, ns / 2);
        }
        if (rest_ms)
            usleep(1000 * rest_ms);
        CHECK(hipStreamSynchronize(stream));
    }
    CHECK(hipFree(device));
    CHECK(hipHostFree(host));
}
