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

    Stopwatch watch;
    watch.start();
    for (long i = 0; i < launches; i++)
        empty_kernel<<<1, 1, 0, stream>>>();
    CHECK(hipGetLastError());
    CHECK(hipStreamSynchronize(stream));
    watch.stop();

    watch.print(launches, "launches");
    CHECK(hipStreamDestroy(stream));
    let_streams_go();
}
