// A tool of rocprofiler-sdk that buffers HIP calls, dispatches and copies, and throws them away:
// the least that tracing through the SDK can cost. It prints its counts at exit.
#include "tool.h"

namespace {

rocprofiler_buffer_id_t buffer;
unsigned long counts[ROCPROFILER_BUFFER_TRACING_LAST];

void discard(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **all,
             size_t count, void *, uint64_t)
{
    while (count--)
        counts[all[count]->kind]++;
}

} // namespace

void start(rocprofiler_context_id_t context)
{
    CHECK(rocprofiler_create_buffer(context, 1 << 20, 7 << 17, ROCPROFILER_BUFFER_POLICY_LOSSLESS,
                                    discard, nullptr, &buffer));
    for (auto kind :
         {ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API, ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH,
          ROCPROFILER_BUFFER_TRACING_MEMORY_COPY})
        CHECK(rocprofiler_configure_buffer_tracing_service(context, kind, nullptr, 0, buffer));
}

void finish()
{
    rocprofiler_flush_buffer(buffer);
    printf("counted %lu calls and %lu kernels\n",
           counts[ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API],
           counts[ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH]);
}
