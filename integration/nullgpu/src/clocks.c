/* The host's clock, and the GPUs'. */
#include "nullgpu.h"

#include <time.h>

enum { STEP_PERIOD_NS = 20000000 };

/* KFD's system clock is CLOCK_BOOTTIME. */
uint64_t host_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_BOOTTIME, &t);
    return t.tv_sec * 1000000000ull + t.tv_nsec;
}

/* Each GPU counts from its own origin, so untranslated ticks cannot pass for host time. */
uint64_t gpu_ticks(unsigned gpu, uint64_t ns) { return ns / TICK_NS + ((gpu + 1ull) << 40); }

/* How much too early a GPU stamps what begins at this time. The driver's readings of the clocks do
 * not have this error, so the runtime cannot take it out. */
uint64_t stamp_error_ns(uint64_t ns)
{
    static uint64_t first;
    first = first ?: ns;
    const struct config *c = config();
    uint64_t age = ns > first ? ns - first : 0;
    return c->early_ns + age / STEP_PERIOD_NS % 2 * c->step_ns + age * c->drift_ppm / 1000000;
}
