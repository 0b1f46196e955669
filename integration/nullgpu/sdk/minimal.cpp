// A tool of rocprofiler-sdk that buffers HIP calls, dispatches and copies, and throws them away:
// the least that tracing through the SDK can cost. It prints its counts at exit. See switching.h
// for when it traces.
#include "tool.h"

namespace {

rocprofiler_buffer_id_t buffer;
unsigned long counts[ROCPROFILER_BUFFER_TRACING_LAST];

template <class Record> void log(const char *kind, const rocprofiler_record_header_t *header)
{
    auto *record = static_cast<const Record *>(header->payload);
    log_work(kind, record->start_timestamp, record->end_timestamp);
}

void discard(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **all,
             size_t count, void *, uint64_t)
{
    while (count--) {
        counts[all[count]->kind]++;
        if (all[count]->kind == ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH)
            log<rocprofiler_buffer_tracing_kernel_dispatch_record_t>("kernel", all[count]);
        else if (all[count]->kind == ROCPROFILER_BUFFER_TRACING_MEMORY_COPY)
            log<rocprofiler_buffer_tracing_memory_copy_record_t>("copy", all[count]);
    }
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
