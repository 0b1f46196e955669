// rival LIBRARY
// Runs 10 kernels, loads another tracer, which takes HIP's one callback, and runs 20 more.
#include "hip_program.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    launch_and_wait(10);
    let_the_runtime_report();
    REQUIRE(argc > 1 && dlopen(argv[1], RTLD_NOW));
    launch_and_wait(20);
    let_the_runtime_report();
}
