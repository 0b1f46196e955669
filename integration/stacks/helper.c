/* Launches from C, for situations.py. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

typedef int launch_function(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned,
                            unsigned, unsigned, void *stream, void **parameters, void **extra);

static launch_function *hip_launch;
static int (*hip_wait)(void);
static void *kernel;
static unsigned width;
static char order[32];
static atomic_int launches, limit = 1 << 30, has_stopped;

static void *launch_to_the_limit(void *unused)
{
    for (; launches < limit; launches++)
        if (hip_launch(kernel, width, 1, 1, 1, 1, 1, 0, NULL, (void *[]){order}, NULL))
            abort();
    has_stopped = 1;
    return unused;
}

void on_a_thread(launch_function *launch, void *its_kernel, unsigned its_width, int count)
{
    pthread_t thread;
    hip_launch = launch, kernel = its_kernel, width = its_width, limit = count;
    pthread_create(&thread, NULL, launch_to_the_limit, NULL);
    pthread_join(thread, NULL);
}

/* It runs after the interpreter has ended, and before HIP does. */
static void stop(void)
{
    limit = launches + 5;
    while (!has_stopped)
        usleep(1000);
    hip_wait();
}

void until_exit(launch_function *launch, void *its_kernel, unsigned its_width, int (*wait)(void))
{
    hip_launch = launch, hip_wait = wait, kernel = its_kernel, width = its_width;
    if (launch(kernel, width, 1, 1, 1, 1, 1, 0, NULL, (void *[]){order}, NULL))
        abort();
    atexit(stop);
    launch_to_the_limit(NULL);
    for (;;)
        pause();
}

int launches_so_far(void) { return launches; }
