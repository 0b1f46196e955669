// family
// Four programs, each with a range of its name around its kernels: "parent" (1 kernel) forks and
// execs "child" (2), which starts "grandchild" (3) through a shell; then "parent" execs "heir" (4).
// Each prints its name and process ID.
#include "hip_program.h"

#include <sys/wait.h>

#include <string>

int main(int argc, char **argv)
{
    std::string role = argc > 1 ? argv[1] : "parent";
    {
        Range range(role.c_str());
        launch_and_wait(role == "parent" ? 1 : role == "child" ? 2 : role == "grandchild" ? 3 : 4);
    }
    printf("%s %d\n", role.c_str(), getpid());
    fflush(stdout);

    if (role == "child") {
        setenv("FAMILY", argv[0], 1);
        REQUIRE(system("\"$FAMILY\" grandchild") == 0);
    }
    if (role == "parent") {
        pid_t child = fork();
        if (child) {
            int status;
            REQUIRE(waitpid(child, &status, 0) == child && status == 0);
            let_the_runtime_report();
        }
        REQUIRE(execl(argv[0], argv[0], child ? "heir" : "child", nullptr) != -1);
    }
}
