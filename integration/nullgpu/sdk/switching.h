// When a test tool traces, and where it writes what it has seen.
//   TOOL_TRACES   always (the default); never, as PyTorch's until its profiler starts; or at_times,
//                 which starts and stops every few hundred microseconds, on a thread of its own
//   TOOL_LOG      a file for a line of "kernel START END" or "copy START END" for each record
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include <unistd.h>

inline bool is_set_to(const char *variable, const char *value)
{
    return getenv(variable) && !strcmp(getenv(variable), value);
}

inline std::atomic<bool> is_switching;
inline std::thread *switcher;

inline void begin_switching(void (*set_tracing)(bool))
{
    is_switching = is_set_to("TOOL_TRACES", "at_times");
    if (is_switching)
        switcher = new std::thread([set_tracing] {
            for (unsigned seed = 1, round = 0; is_switching; round++) {
                usleep(rand_r(&seed) % 500);
                set_tracing(round % 2);
            }
        });
    else if (!is_set_to("TOOL_TRACES", "never"))
        set_tracing(true);
}

inline void end_switching()
{
    if (is_switching.exchange(false))
        switcher->join();
}

inline void log_work(const char *kind, uint64_t start, uint64_t end)
{
    static FILE *file = getenv("TOOL_LOG") ? fopen(getenv("TOOL_LOG"), "a") : nullptr;
    if (file)
        fprintf(file, "%s %lu %lu\n", kind, start, end);
}
