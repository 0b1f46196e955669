/* idle_threads COUNT
 * Uses only ROCTx. Each thread makes the mark "idle" and then sleeps. Prints "ready" when all
 * have, and ends its main thread with pthread_exit. The others end when the input does. */
#include "program.h"

#include <pthread.h>

void roctxMarkA(const char *);

static pthread_barrier_t marked;

static void *idle(void *unused)
{
    char byte;
    roctxMarkA("idle");
    pthread_barrier_wait(&marked);
    while (read(0, &byte, 1) > 0) {
    }
    return unused;
}

int main(int argc, char **argv)
{
    long count = argument(argc, argv, 1, 1);
    pthread_t thread;
    pthread_attr_t small;
    REQUIRE(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 1 << 17));
    REQUIRE(!pthread_barrier_init(&marked, NULL, count + 1));
    while (count--)
        REQUIRE(!pthread_create(&thread, &small, idle, NULL));
    pthread_barrier_wait(&marked);
    puts("ready");
    fflush(stdout);
    pthread_exit(NULL);
}
