/* The settings, from the environment. */
#include "nullgpu.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct model models[] = {
    {"gfx942", 90402, 0x74a1, 141, 8, 304, 32, 8},
    {"gfx90a", 90010, 0x740f, 141, 1, 104, 8, 8},
};

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("nullgpu: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    abort();
}

static uint64_t env_number(const char *name, uint64_t fallback, uint64_t min, uint64_t max)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return fallback;
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    if (*end || value < min || value > max)
        die("%s must be a number from %lu to %lu", name, min, max);
    return value;
}

static struct config settings;

static void read_settings(void)
{
    const char *gfx = getenv("NULLGPU_GFX"), *log = getenv("NULLGPU_LOG");
    for (size_t i = 0; i < sizeof models / sizeof *models && !settings.model; i++)
        if (!gfx || !strcmp(gfx, models[i].name))
            settings.model = &models[i];
    if (!settings.model)
        die("NULLGPU_GFX must be gfx942 or gfx90a");
    settings.gpus = env_number("NULLGPU_GPUS", 1, 1, MAX_GPUS);
    settings.kernel_ns = env_number("NULLGPU_KERNEL_NS", 10000, 0, 3600000000000);
    settings.poll_ns = env_number("NULLGPU_POLL_NS", 20000, 0, 100000000);
    settings.early_ns = env_number("NULLGPU_EARLY_NS", 0, 0, 1000000000);
    settings.step_ns = env_number("NULLGPU_STEP_NS", 0, 0, 1000000000);
    settings.drift_ppm = env_number("NULLGPU_DRIFT_PPM", 0, 0, 100000);
    settings.fetch = env_number("NULLGPU_FETCH", FETCH_WHEN_RUNG, 0, FETCH_TO_DOORBELL);
    settings.counts_reads = env_number("NULLGPU_COUNT_READS", 0, 0, 1);
    settings.debug = env_number("NULLGPU_DEBUG", 0, 0, 1);
    settings.log_path = log && *log ? strdup(log) : NULL;
}

const struct config *config(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}
