/* markers LIBRARY [pause]
 * Loads a ROCTx library and uses each of its functions, well and badly. With `pause`, leaves the
 * marks "before", "paused" and "after" instead. Exits with 77 if the library, or its way to pause,
 * is absent. It uses no GPU. */
#include "program.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum { ABSENT = 77 };

static void *library;

static void *find(const char *name)
{
    void *found = library ? dlsym(library, name) : NULL;
    if (!found)
        exit(ABSENT);
    return found;
}

static void *stop_range(void *id)
{
    void (*stop)(uint64_t) = find("roctxRangeStop");
    stop(*(uint64_t *)id);
    return NULL;
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    void (*mark)(const char *) = find("roctxMarkA");
    int (*push)(const char *) = find("roctxRangePushA"), (*pop)(void) = find("roctxRangePop");
    uint64_t (*start)(const char *) = find("roctxRangeStartA");

    if (argc > 2) {
        int (*pause)(uint64_t) = find("roctxProfilerPause"),
            (*resume)(uint64_t) = find("roctxProfilerResume");
        mark("before");
        pause(0);
        mark("paused");
        resume(0);
        mark("after");
        return 0;
    }

    pop();
    int outer = push("outer");
    char reused[] = "inner";
    int inner = push(reused);
    strcpy(reused, "wrong");
    uint64_t id = start("across threads");
    mark("a \"mark\", ü");
    pop();
    pop();
    pthread_t other;
    REQUIRE(!pthread_create(&other, NULL, stop_range, &id) && !pthread_join(other, NULL));
    push("open at exit");
    printf("levels %d %d\n", outer, inner);
}
