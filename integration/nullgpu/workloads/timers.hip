// timers
// Has HIP time 100 kernels, and prints the nanoseconds between the events of each and the next.
// Also passes HIP a text that it then overwrites.
#include "hip_program.h"

#include <hip/hip_ext.h>

int main()
{
    char address[32];
    int device;
    CHECK(hipDeviceGetPCIBusId(address, sizeof address, 0));
    CHECK(hipDeviceGetByPCIBusId(&device, address));
    snprintf(address, sizeof address, "gone");

    hipEvent_t ends[2];
    for (hipEvent_t &end : ends)
        CHECK(hipEventCreate(&end));
    for (int i = 0; i < 100; i++) {
        hipEvent_t end = ends[i % 2];
        hipExtLaunchKernelGGL(timed_kernel, 1, 64, 0, nullptr, nullptr, end, 0, order_for(0, 5000));
        CHECK(hipEventSynchronize(end));
        float milliseconds;
        if (i > 0) {
            CHECK(hipEventElapsedTime(&milliseconds, ends[1 - i % 2], end));
            printf("%.0f\n", milliseconds * 1e6);
        }
    }
}
