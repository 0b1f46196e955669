// workers
// Forks one child before it starts HIP and one after, as data loaders do. For each line of input,
// the first child runs 2 kernels, the second makes the mark "loaded", and the parent runs 1 kernel
// and prints "done". It fails if a child does.
#include "hip_program.h"

#include <sys/socket.h>

static int fork_worker(void (*work)())
{
    int ends[2];
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    if (fork())
        return close(ends[1]), ends[0];
    close(ends[0]);
    for (char order; read(ends[1], &order, 1) == 1 && (work(), write(ends[1], &order, 1) == 1);) {
    }
    _exit(0);
}

int main()
{
    int early = fork_worker([] { launch_and_wait(2); });
    launch_and_wait(1);
    void *device;
    static char host[1 << 22];
    CHECK(hipMalloc(&device, sizeof host));
    CHECK(hipMemcpy(device, host, sizeof host, hipMemcpyHostToDevice));
    int late = fork_worker([] { roctxMark("loaded"); });

    for (char line[8]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        for (int worker : {early, late})
            REQUIRE(write(worker, line, 1) == 1 && read(worker, line, 1) == 1);
        launch_and_wait(1);
        puts("done");
    }
}
