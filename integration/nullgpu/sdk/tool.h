// What the tools of rocprofiler-sdk here share. Each defines start() and finish().
#pragma once

#include "switching.h"

#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (rocprofiler_status_t status = (call)) {                                                \
            fprintf(stderr, "%s failed: %s\n", #call, rocprofiler_get_status_string(status));      \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

void start(rocprofiler_context_id_t context);
void finish();

extern "C" rocprofiler_tool_configure_result_t *
rocprofiler_configure(uint32_t, const char *, uint32_t, rocprofiler_client_id_t *client)
{
    auto initialize = [](rocprofiler_client_finalize_t, void *) {
        static rocprofiler_context_id_t context{};
        CHECK(rocprofiler_create_context(&context));
        start(context);
        // To stop one that is stopped is an error, and no more.
        begin_switching([](bool on) {
            if (on)
                CHECK(rocprofiler_start_context(context));
            else
                rocprofiler_stop_context(context);
        });
        atexit(end_switching);
        return 0;
    };
    static rocprofiler_tool_configure_result_t tool{sizeof tool, initialize,
                                                    [](void *) { finish(); }, nullptr};
    client->name = "test tool";
    return &tool;
}
