// scratch
// On each GPU, kernels with growing private arrays. The queue keeps its scratch for the small ones;
// the largest is over the runtime's limit, so its scratch is returned after each launch.
#include "hip_program.h"

// A volatile array indexed at run time cannot live in registers.
template <unsigned WORDS> __global__ void scratch_kernel(int *out, unsigned pick)
{
    volatile int words[WORDS];
    for (unsigned i = 0; i < WORDS; i++)
        words[i] = i + threadIdx.x;
    *out = words[pick % WORDS];
}

template <unsigned WORDS> static void launch_twice(int *out)
{
    hipFuncAttributes attributes;
    CHECK(hipFuncGetAttributes(&attributes, reinterpret_cast<const void *>(scratch_kernel<WORDS>)));
    for (unsigned pick = 0; pick < 2; pick++)
        scratch_kernel<WORDS><<<4, 64>>>(out, pick);
    CHECK(hipGetLastError());
    CHECK(hipDeviceSynchronize());
    printf("2 launches with %zu private bytes per thread\n", attributes.localSizeBytes);
}

int main()
{
    int gpus, *out;
    CHECK(hipGetDeviceCount(&gpus));
    for (int gpu = 0; gpu < gpus; gpu++) {
        CHECK(hipSetDevice(gpu));
        CHECK(hipMalloc(&out, sizeof *out));
        launch_twice<8>(out);
        launch_twice<32>(out);
        launch_twice<512>(out);
        CHECK(hipFree(out));
    }
}
