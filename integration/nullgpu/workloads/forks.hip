// forks [forks] [threads]
// Forks while threads emit ranges, each "emit" with one kernel in it. Every child leaves the mark
// "child" and exits. Prints the number of ranges.
#include "hip_program.h"

#include <sys/wait.h>

#include <atomic>
#include <thread>
#include <vector>

static std::atomic<bool> stop;
static std::atomic<long> emitted;

static void emit(unsigned number)
{
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    for (; !stop; usleep(2000)) {
        Range range("emit");
        launch(stream, number, 1);
        emitted++;
    }
    CHECK(hipStreamSynchronize(stream));
}

int main(int argc, char **argv)
{
    long forks = argument(argc, argv, 1, 1000), threads = argument(argc, argv, 2, 4);
    std::vector<std::thread> workers;
    for (long t = 0; t < threads; t++)
        workers.emplace_back(emit, t);
    while (emitted < threads)
        usleep(1000);

    for (long i = 0; i < forks; i++) {
        pid_t child = fork();
        if (!child) {
            roctxMark("child");
            _exit(0);
        }
        int status;
        REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    }
    stop = true;
    for (std::thread &worker : workers)
        worker.join();
    printf("%ld\n", emitted.load());
}
