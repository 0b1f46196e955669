// poll_loop [polls] [kernel ns]
// Steps that launch a kernel in a range and wait for it with hipEventQuery, until so many polls
// have been made. Prints the numbers of steps and of polls.
#include "hip_program.h"

int main(int argc, char **argv)
{
    long wanted = argument(argc, argv, 1, 1000000), ns = argument(argc, argv, 2, 20000000);
    long steps = 0, polls = 0;
    hipEvent_t event;
    CHECK(hipEventCreate(&event));
    for (; polls < wanted; steps++) {
        Range range("step");
        launch(nullptr, 0, 1, ns);
        CHECK(hipEventRecord(event, nullptr));
        for (polls++; hipEventQuery(event) == hipErrorNotReady;)
            polls++;
        (void)hipGetLastError();
    }
    printf("%ld steps, %ld polls\n", steps, polls);
}
