// A tracer that takes HIP's callback and only counts: the least that tracing calls and kernels
// through that callback can cost. It prints its counts at exit.
#include <hip/hip_runtime_api.h>

#include <hip/hip_deprecated.h>
#include <hip/hip_gl_interop.h>

#include <hip/amd_detail/hip_prof_str.h>

#include <dlfcn.h>

#include <atomic>
#include <cstdio>

namespace {

enum { HIP_OPS = 2, HIP_API = 3, DISPATCH = 0 };

struct ApiCall {
    hip_api_data_t api;
    uint64_t tool_words[2];
    void (*enter)(uint32_t, ApiCall *), (*exit)(uint32_t, ApiCall *);
};

std::atomic<uint64_t> calls, kernels;

int on_event(uint32_t domain, uint32_t id, void *data)
{
    if (domain == HIP_API) {
        auto *call = static_cast<ApiCall *>(data);
        call->api.correlation_id = ++calls;
        call->enter = call->exit = [](uint32_t, ApiCall *) {};
    }
    // 0 asks whether to record, and 1 announces a record.
    if (domain == HIP_OPS && id == DISPATCH && uintptr_t(data) > 1)
        kernels++;
    return 0;
}

// Looks in HIP's own library, as roctracer does, so no preloaded library can stand in between.
__attribute__((constructor)) void take_the_slot()
{
    using Register = void (*)(decltype(&on_event));
    void *hip = dlopen(HIP_LIBRARY, RTLD_NOW);
    reinterpret_cast<Register>(dlsym(hip, "hipRegisterTracerCallback"))(on_event);
}

__attribute__((destructor)) void report()
{
    printf("counted %lu calls and %lu kernels\n", calls.load(), kernels.load());
}

} // namespace
