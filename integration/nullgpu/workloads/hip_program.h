// What the HIP programs share.
#pragma once

#include "program.h"

#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        hipError_t status = (call);                                                                \
        if (status != hipSuccess) {                                                                \
            fprintf(stderr, "%s failed: %s\n", #call, hipGetErrorName(status));                    \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

// Takes the ordered time on a real GPU too, whose constant clock runs at 100 MHz.
extern "C" __global__ void timed_kernel(order o)
{
    for (uint64_t start = wall_clock64(); wall_clock64() - start < o.duration_ns / 10;) {
    }
}

inline void launch(hipStream_t stream, unsigned number, long count, uint64_t ns = 0)
{
    while (count--)
        timed_kernel<<<1, 64, 0, stream>>>(order_for(number, ns));
    CHECK(hipGetLastError());
}

inline void launch_and_wait(long count)
{
    launch(nullptr, 0, count);
    CHECK(hipDeviceSynchronize());
}

// HIP reports finished work on a thread of its own, and has no call that waits for that.
inline void let_the_runtime_report() { usleep(500000); }

// HIP 7.2 may free a destroyed stream on that thread too, and can crash if the program exits then.
inline void let_streams_go() { usleep(50000); }

struct Range {
    explicit Range(const char *name) { roctxRangePush(name); }
    ~Range() { roctxRangePop(); }
};

// Adds up stretches of wall time, and of the calling thread's CPU time.
class Stopwatch {
  public:
    void start() { began = read(); }

    void stop()
    {
        Times ended = read();
        all = {all.wall + ended.wall - began.wall, all.cpu + ended.cpu - began.cpu};
    }

    void print(long count, const char *what) const
    {
        printf("%ld %s: %.0f ns each (%.0f ns of this thread's CPU)\n", count, what,
               double(all.wall) / count, double(all.cpu) / count);
    }

  private:
    struct Times {
        uint64_t wall, cpu;
    } began = {}, all = {};

    static Times read() { return {now_ns(CLOCK_MONOTONIC), now_ns(CLOCK_THREAD_CPUTIME_ID)}; }
};
