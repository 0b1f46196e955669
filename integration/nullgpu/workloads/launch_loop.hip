// launch_loop [launches]
// Times launches of an empty kernel on one stream, after one untimed launch.
#include "hip_program.h"

__global__ void empty_kernel() {}

int main(int argc, char **argv)
{
    long launches = argument(argc, argv, 1, 100000);
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    empty_kernel<<<1, 1, 0, stream>>>();
    CHECK(hipStreamSynchronize(stream));

    double start = now_ns(CLOCK_MONOTONIC), cpu_start = now_ns(CLOCK_THREAD_CPUTIME_ID);
    for (long i = 0; i < launches; i++)
        empty_kernel<<<1, 1, 0, stream>>>();
    CHECK(hipGetLastError());
    CHECK(hipStreamSynchronize(stream));
    double wall = now_ns(CLOCK_MONOTONIC) - start,
           cpu = now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start;

    printf("%ld launches: %.0f ns per launch (%.0f ns of this thread's CPU)\n", launches,
           wall / launches, cpu / launches);
    CHECK(hipStreamDestroy(stream));
    let_streams_go();
}
