// lines [launches]
// Launches from many places, and is built with debug information. Each kernel's grid is as many
// workgroups wide as the number of the line that launches it.
#include "hip_program.h"

#include <thread>

__global__ void plain_kernel() {}

template <typename T> __global__ void template_kernel(T) {}

namespace solver {
__attribute__((always_inline)) inline void inlined() { plain_kernel<<<__LINE__, 1>>>(); }

template <typename T> __attribute__((noinline)) void step(T value)
{
    inlined();
    template_kernel<<<__LINE__, 1>>>(value);
    CHECK(hipGetLastError());
}

__attribute__((noinline)) void descend(int depth)
{
    if (depth == 0)
        plain_kernel<<<__LINE__, 1>>>();
    else
        descend(depth - 1);
    CHECK(hipGetLastError());
}
} // namespace solver

int main(int argc, char **argv)
{
    void *memory;
    CHECK(hipMalloc(&memory, 4096));
    CHECK(hipMemset(memory, 0, 4096));
    for (long left = argument(argc, argv, 1, 2); left > 0; left--)
        solver::step(1.0f);
    hipLaunchKernelGGL(plain_kernel, __LINE__, 1, 0, nullptr);
    solver::descend(300);
    std::thread([] {
        plain_kernel<<<__LINE__, 1>>>();
        CHECK(hipGetLastError());
    }).join();
    CHECK(hipDeviceSynchronize());
}
