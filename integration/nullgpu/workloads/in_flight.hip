// in_flight
// For each number on its input, opens the range "flight", launches a kernel that takes so many
// nanoseconds, and prints "launched". For any other word it waits, closes a range and prints
// "done".
#include "hip_program.h"

#include <ctype.h>

int main()
{
    for (char word[32]; scanf("%31s", word) == 1; fflush(stdout)) {
        if (isdigit(word[0])) {
            roctxRangePush("flight");
            launch(nullptr, 0, 1, atol(word));
            puts("launched");
        } else {
            CHECK(hipDeviceSynchronize());
            roctxRangePop();
            puts("done");
        }
    }
}
