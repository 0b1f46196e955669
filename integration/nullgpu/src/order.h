/* What a test program tells the device about one launch, as the kernel's first argument. */
#pragma once

#include <stdint.h>

#define ORDER_MAGIC 0x726564726f6c6c75
#define FOREVER UINT64_MAX

struct order {
    uint64_t magic;
    uint64_t duration_ns; /* 0 for the device's default, or FOREVER */
    /* The device only copies these into its log. */
    uint64_t given_ns; /* CLOCK_BOOTTIME, just before the launch */
    uint32_t thread;   /* the launching thread */
    uint32_t stream;   /* the program's own number for the stream or queue */
};
