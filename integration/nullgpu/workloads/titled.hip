// titled TITLE
// Uses the GPU, and then takes a title as Python's setproctitle gives one.
#include "hip_program.h"

#include <string>
#include <sys/prctl.h>

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    std::string title = argv[1];
    launch_and_wait(1);
    // Long enough for the first rows of the trace to be written.
    usleep(300000);
    memset(argv[0], 0, strchr(argv[1], 0) - argv[0]);
    strcpy(argv[0], title.c_str());
    prctl(PR_SET_NAME, title.c_str());
    for (int step = 0; step < 3; step++) {
        Range range("step");
        launch_and_wait(1);
    }
}
