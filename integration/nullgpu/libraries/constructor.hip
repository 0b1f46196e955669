// The library of `before_main`. Its constructor starts HIP in the range "constructor".
#include "../workloads/hip_program.h"

static struct Early {
    Early()
    {
        Range range("constructor");
        CHECK(hipFree(nullptr));
    }
} early;

extern "C" void launch_five(void) { launch_and_wait(5); }
