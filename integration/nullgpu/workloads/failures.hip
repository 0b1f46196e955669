// failures
// Makes three calls that fail, a launch among them, and prints each one's name and result.
#include "hip_program.h"

int main()
{
    void *memory;
    order o = order_for(0, 0);
    void *arguments[] = {&o};
    printf("hipSetDevice %d\n", hipSetDevice(999));
    printf("hipMalloc %d\n", hipMalloc(&memory, 1ull << 50));
    printf("hipLaunchKernel %d\n", hipLaunchKernel(reinterpret_cast<const void *>(timed_kernel), 1,
                                                   1 << 20, arguments, 0, nullptr));
}
