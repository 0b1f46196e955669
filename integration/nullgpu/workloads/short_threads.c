/* short_threads [threads]
 * Runs threads one after another. Each takes the name "short N" and pushes and pops the range
 * "task N". The first also starts the range "all", which the main thread stops at the end.
 * It uses no GPU. */
#include "program.h"

#include <pthread.h>
#include <roctracer/roctx.h>
#include <sys/prctl.h>

static roctx_range_id_t all;

static void *work(void *number)
{
    char name[32];
    sprintf(name, "short %ld", *(long *)number);
    REQUIRE(!prctl(PR_SET_NAME, name));
    if (*(long *)number == 0)
        all = roctxRangeStartA("all");
    sprintf(name, "task %ld", *(long *)number);
    roctxRangePush(name);
    roctxRangePop();
    return NULL;
}

int main(int argc, char **argv)
{
    long threads = argument(argc, argv, 1, 3000);
    for (long number = 0; number < threads; number++) {
        pthread_t thread;
        REQUIRE(!pthread_create(&thread, NULL, work, &number));
        pthread_join(thread, NULL);
    }
    roctxRangeStop(all);
}
