/* What every test program shares. */
#pragma once

#include "../src/order.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static inline long argument(int argc, char **argv, int position, long fallback)
{
    return position < argc ? atol(argv[position]) : fallback;
}

static inline uint64_t now_ns(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000000ull + t.tv_nsec;
}

static inline struct order order_for(unsigned stream, uint64_t duration_ns)
{
    struct order order = {ORDER_MAGIC, duration_ns, now_ns(CLOCK_BOOTTIME), (uint32_t)gettid(),
                          stream};
    return order;
}
