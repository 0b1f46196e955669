// on_demand [range name]
// For each number on its input, runs that many kernels in the range "request" and prints "done".
// It ends when the input does, so a test decides what happens when.
#include "hip_program.h"

int main(int argc, char **argv)
{
    for (long count; scanf("%ld", &count) == 1; fflush(stdout)) {
        {
            Range range(argc > 1 ? argv[1] : "request");
            launch_and_wait(count);
        }
        puts("done");
    }
}
