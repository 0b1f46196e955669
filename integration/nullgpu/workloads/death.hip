// death kill|segv|abort|_exit [kernels]
// Runs its kernels in the range "work". Then opens the range "dying", calls hipGetDevice 100
// times, leaves the mark "last words" and dies at once. `_exit` gives the status 7.
#include "hip_program.h"

#include <sys/resource.h>

#include <csignal>
#include <string>

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    std::string how = argv[1];
    rlimit no_core = {};
    setrlimit(RLIMIT_CORE, &no_core);
    {
        Range range("work");
        launch_and_wait(argument(argc, argv, 2, 50));
    }
    let_the_runtime_report();

    Range range("dying");
    for (int i = 0, device; i < 100; i++)
        CHECK(hipGetDevice(&device));
    roctxMark("last words");
    if (how == "kill")
        raise(SIGKILL);
    if (how == "segv")
        *static_cast<volatile int *>(nullptr) = 1;
    if (how == "abort")
        abort();
    REQUIRE(how == "_exit");
    _exit(7);
}
