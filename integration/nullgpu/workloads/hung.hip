// hung
// Runs 3 kernels. Then launches one that never ends and 2 more behind it, prints "waiting" and
// waits for them. Not for a real GPU.
#include "hip_program.h"

int main()
{
    launch_and_wait(3);
    let_the_runtime_report();
    launch(nullptr, 0, 1, FOREVER);
    launch(nullptr, 0, 2);
    puts("waiting");
    fflush(stdout);
    CHECK(hipDeviceSynchronize());
}
