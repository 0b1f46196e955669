// shared_streams [threads] [streams] [launches]
// Every GPU has the given number of streams, and each thread launches on all of them in turn.
// Launches in all: threads x launches. Their shapes and durations vary.
#include "hip_program.h"

#include <thread>
#include <vector>

int main(int argc, char **argv)
{
    long threads = argument(argc, argv, 1, 32), each = argument(argc, argv, 2, 8);
    long launches = argument(argc, argv, 3, 64);
    int gpus;
    CHECK(hipGetDeviceCount(&gpus));
    std::vector<hipStream_t> streams(gpus * each);
    for (size_t s = 0; s < streams.size(); s++) {
        CHECK(hipSetDevice(s / each));
        CHECK(hipStreamCreate(&streams[s]));
    }

    std::vector<std::thread> workers;
    for (long t = 0; t < threads; t++)
        workers.emplace_back([&, t] {
            for (long i = 0; i < launches; i++) {
                unsigned s = (t + i) % streams.size();
                CHECK(hipSetDevice(s / each));
                timed_kernel<<<dim3(1 + t, 1 + i % 5, 3), dim3(16, 4, 2), 0, streams[s]>>>(
                    order_for(s, 1000 * (1 + (7 * t + i) % 40)));
                CHECK(hipGetLastError());
            }
        });
    for (std::thread &worker : workers)
        worker.join();
    for (hipStream_t stream : streams)
        CHECK(hipStreamSynchronize(stream));
    printf("%ld launches on %d GPU(s)\n", threads * launches, gpus);
}
