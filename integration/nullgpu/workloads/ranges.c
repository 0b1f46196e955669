/* ranges [threads] [ranges]
 * Each thread pushes and pops ranges as fast as it can, named "range 0" to "range 99" in turn.
 * It uses no GPU. */
#include "program.h"

#include <pthread.h>
#include <roctracer/roctx.h>

static void *emit(void *count)
{
    char name[32];
    for (long i = 0; i < *(long *)count; i++) {
        sprintf(name, "range %ld", i % 100);
        roctxRangePush(name);
        roctxRangePop();
    }
    return NULL;
}

int main(int argc, char **argv)
{
    long threads = argument(argc, argv, 1, 4), count = argument(argc, argv, 2, 50000);
    pthread_t workers[threads];
    for (long t = 0; t < threads; t++)
        REQUIRE(!pthread_create(&workers[t], NULL, emit, &count));
    for (long t = 0; t < threads; t++)
        pthread_join(workers[t], NULL);
}
