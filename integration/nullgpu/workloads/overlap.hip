// overlap
// Four kernels on one stream that may run in any order: the first outlasts the others.
#include "hip_program.h"

#include <hip/hip_ext.h>

int main()
{
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    for (uint64_t ms : {400, 100, 20, 200}) {
        order o = order_for(0, ms * 1000000);
        void *arguments[] = {&o};
        CHECK(hipExtLaunchKernel(reinterpret_cast<const void *>(timed_kernel), 1, 64, arguments, 0,
                                 stream, nullptr, nullptr, hipExtAnyOrderLaunch));
    }
    CHECK(hipStreamSynchronize(stream));
}
