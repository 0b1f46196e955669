// Does to packets and signals what rocprofiler-sdk does for a tool that traces kernels and copies,
// on HSA's own intercept queues. HSA_TOOLS_LIB loads it; see switching.h for when it traces.
//   STAND_IN_STYLE   fresh (the default): as SDK 1.0, a new signal in place of each operation's
//                    pooled: as later SDKs, those signals are used again
//                    in_place: as SDK 1.3, no intercept queue, and a kernel's signal counts one
//                    more one_by_one: as fresh, but each packet goes on by itself
//   STAND_IN_UNANNOUNCED=1   as a tool that is not the SDK, it does not look for tools as it starts
#include "switching.h"

#define AMD_INTERNAL_BUILD
#include <amd_hsa_signal.h>
#include <hsa_api_trace.h>

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include <dlfcn.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "stand-in: failed: %s\n", #condition), abort()))

namespace {

using Packet = hsa_kernel_dispatch_packet_t;

CoreApiTable core;
AmdExtTable amd;
std::atomic<bool> is_tracing;
std::atomic<long> unfinished;
const bool is_pooled = is_set_to("STAND_IN_STYLE", "pooled");
const bool is_one_by_one = is_set_to("STAND_IN_STYLE", "one_by_one");

// What HSA's threads use is never destroyed.
auto &mutex = *new std::mutex;
auto &pool = *new std::vector<hsa_signal_t>;

struct Work {
    hsa_signal_t signal;
    hsa_agent_t agent;
    // A copy's own signal, which falls after ours.
    hsa_signal_t programs;
};

hsa_signal_t take_signal(hsa_signal_value_t value)
{
    hsa_signal_t signal{};
    if (std::lock_guard lock(mutex); !pool.empty()) {
        signal = pool.back();
        pool.pop_back();
    }
    if (!signal.handle)
        REQUIRE(!amd.hsa_amd_signal_create_fn(1, 0, nullptr, 0, &signal));
    core.hsa_signal_store_screlease_fn(signal, value);
    return signal;
}

void log_kernel(const Work &work)
{
    hsa_amd_profiling_dispatch_time_t time;
    REQUIRE(!amd.hsa_amd_profiling_get_dispatch_time_fn(work.agent, work.signal, &time));
    log_work("kernel", time.start, time.end);
}

bool on_finish(hsa_signal_value_t, void *data)
{
    Work work = *static_cast<Work *>(data);
    delete static_cast<Work *>(data);
    if (work.programs.handle) {
        hsa_amd_profiling_async_copy_time_t time;
        REQUIRE(!amd.hsa_amd_profiling_get_async_copy_time_fn(work.signal, &time));
        log_work("copy", time.start, time.end);
        // A queue's times are passed on, and a copy engine's are not.
        auto *from = reinterpret_cast<amd_signal_t *>(work.signal.handle);
        auto *to = reinterpret_cast<amd_signal_t *>(work.programs.handle);
        to->start_ts = from->start_ts, to->end_ts = from->end_ts;
        core.hsa_signal_subtract_screlease_fn(work.programs, 1);
    } else {
        log_kernel(work);
    }
    if (is_pooled && !work.programs.handle) {
        std::lock_guard lock(mutex);
        pool.push_back(work.signal);
    } else {
        core.hsa_signal_destroy_fn(work.signal);
    }
    unfinished--;
    return false;
}

hsa_signal_t watch(hsa_signal_value_t value, hsa_agent_t agent, hsa_signal_t programs)
{
    hsa_signal_t signal = take_signal(value);
    unfinished++;
    REQUIRE(!amd.hsa_amd_signal_async_handler_fn(signal, HSA_SIGNAL_CONDITION_LT, value, on_finish,
                                                 new Work{signal, agent, programs}));
    return signal;
}

bool is_kernel(const Packet &packet)
{
    return (packet.header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
}

void intercept(const void *packets, uint64_t count, uint64_t, void *agent,
               hsa_amd_queue_intercept_packet_writer write)
{
    if (!is_tracing)
        return write(packets, count);
    std::vector<Packet> rewritten;
    for (auto *packet = static_cast<const Packet *>(packets); count--; packet++) {
        rewritten.push_back(*packet);
        if (is_kernel(*packet))
            rewritten.back().completion_signal = watch(0, {uint64_t(agent)}, {});
        if (is_kernel(*packet) && packet->completion_signal.handle) {
            Packet &barrier = rewritten.emplace_back();
            barrier.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
            barrier.completion_signal = packet->completion_signal;
        }
        if (is_one_by_one || !count) {
            write(rewritten.data(), rewritten.size());
            rewritten.clear();
        }
    }
}

using OnError = void (*)(hsa_status_t, hsa_queue_t *, void *);

hsa_status_t create_intercepted(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                                OnError on_error, void *data, uint32_t scratch, uint32_t lds,
                                hsa_queue_t **queue)
{
    // HSA crashes as it shuts down if its one cooperative queue has been intercepted.
    if (type == HSA_QUEUE_TYPE_COOPERATIVE)
        return core.hsa_queue_create_fn(agent, size, type, on_error, data, scratch, lds, queue);
    REQUIRE(!amd.hsa_amd_queue_intercept_create_fn(agent, size, type, on_error, data, scratch, lds,
                                                   queue));
    REQUIRE(!amd.hsa_amd_profiling_set_profiler_enabled_fn(*queue, 1));
    return amd.hsa_amd_queue_intercept_register_fn(*queue, intercept, (void *)agent.handle);
}

hsa_signal_t for_copy(hsa_signal_t signal) { return is_tracing ? watch(1, {}, signal) : signal; }

hsa_status_t copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent,
                  size_t size, uint32_t count, const hsa_signal_t *after, hsa_signal_t signal)
{
    return amd.hsa_amd_memory_async_copy_fn(to, to_agent, from, from_agent, size, count, after,
                                            for_copy(signal));
}

hsa_status_t copy_on_engine(void *to, hsa_agent_t to_agent, const void *from,
                            hsa_agent_t from_agent, size_t size, uint32_t count,
                            const hsa_signal_t *after, hsa_signal_t signal,
                            hsa_amd_sdma_engine_id_t engine, bool force)
{
    return amd.hsa_amd_memory_async_copy_on_engine_fn(to, to_agent, from, from_agent, size, count,
                                                      after, for_copy(signal), engine, force);
}

hsa_status_t copy_rectangle(const hsa_pitched_ptr_t *to, const hsa_dim3_t *to_offset,
                            const hsa_pitched_ptr_t *from, const hsa_dim3_t *from_offset,
                            const hsa_dim3_t *size, hsa_agent_t agent,
                            hsa_amd_copy_direction_t direction, uint32_t count,
                            const hsa_signal_t *after, hsa_signal_t signal)
{
    return amd.hsa_amd_memory_async_copy_rect_fn(to, to_offset, from, from_offset, size, agent,
                                                 direction, count, after, for_copy(signal));
}

// The style in_place keeps a write index of its own, and the GPU's follows at the doorbell.
struct Shadow {
    hsa_queue_t *queue;
    hsa_agent_t agent;
    uint64_t reserved, given;
};
auto &shadows = *new std::map<uint64_t, Shadow>;
auto &counted = *new std::deque<Work>;

hsa_status_t create_shadowed(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                             OnError on_error, void *data, uint32_t scratch, uint32_t lds,
                             hsa_queue_t **queue)
{
    REQUIRE(!core.hsa_queue_create_fn(agent, size, type, on_error, data, scratch, lds, queue));
    std::lock_guard lock(mutex);
    shadows[(*queue)->doorbell_signal.handle] = {*queue, agent, 0, 0};
    return amd.hsa_amd_profiling_set_profiler_enabled_fn(*queue, 1);
}

uint64_t reserve(const hsa_queue_t *queue, uint64_t count)
{
    std::lock_guard lock(mutex);
    return (shadows.at(queue->doorbell_signal.handle).reserved += count) - count;
}

uint64_t reserved(const hsa_queue_t *queue) { return reserve(queue, 0); }

void ring(hsa_signal_t signal, hsa_signal_value_t value)
{
    std::lock_guard lock(mutex);
    auto found = shadows.find(signal.handle);
    if (found == shadows.end())
        return core.hsa_signal_store_screlease_fn(signal, value);
    auto &[queue, agent, reserved, given] = found->second;
    uint64_t end = core.hsa_queue_load_read_index_scacquire_fn(queue) + queue->size;
    for (; given < std::min(reserved, end); given++) {
        Packet &packet = static_cast<Packet *>(queue->base_address)[given % queue->size];
        if ((__atomic_load_n(&packet.header, __ATOMIC_ACQUIRE) & 0xff) == HSA_PACKET_TYPE_INVALID)
            break;
        if (!is_kernel(packet) || !is_tracing)
            continue;
        if (!packet.completion_signal.handle)
            REQUIRE(!amd.hsa_amd_signal_create_fn(1, 0, nullptr, HSA_AMD_SIGNAL_AMD_GPU_ONLY,
                                                  &packet.completion_signal));
        core.hsa_signal_add_scacq_screl_fn(packet.completion_signal, 1);
        counted.push_back({packet.completion_signal, agent, {}});
        unfinished++;
    }
    core.hsa_queue_store_write_index_screlease_fn(queue, given);
    if (given)
        core.hsa_signal_store_screlease_fn(signal, given - 1);
}

// It is slow, so that a program can end before its kernels' signals have fallen.
void let_signals_fall()
{
    for (;; usleep(5000)) {
        std::lock_guard lock(mutex);
        while (!counted.empty() && core.hsa_signal_load_scacquire_fn(counted[0].signal) < 2) {
            log_kernel(counted[0]);
            core.hsa_signal_subtract_screlease_fn(counted[0].signal, 1);
            counted.pop_front();
            unfinished--;
        }
    }
}

void finish()
{
    end_switching();
    for (int waited = 0; unfinished && waited < 20000; waited++)
        usleep(1000);
    REQUIRE(!unfinished);
}

} // namespace

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *)
{
    if (!getenv("STAND_IN_UNANNOUNCED"))
        REQUIRE(!dlsym(RTLD_DEFAULT, "rocprofiler_configure"));
    CoreApiTable &their_core = *table->core_;
    AmdExtTable &their_amd = *table->amd_ext_;
    core = their_core;
    memcpy(&amd, &their_amd, std::min<size_t>(sizeof amd, their_amd.version.minor_id));
    amd.hsa_amd_profiling_async_copy_enable_fn(true);
    their_amd.hsa_amd_memory_async_copy_fn = copy;
    their_amd.hsa_amd_memory_async_copy_on_engine_fn = copy_on_engine;
    their_amd.hsa_amd_memory_async_copy_rect_fn = copy_rectangle;
    their_core.hsa_queue_create_fn = create_intercepted;
    if (is_set_to("STAND_IN_STYLE", "in_place")) {
        their_core.hsa_queue_create_fn = create_shadowed;
        their_core.hsa_queue_add_write_index_relaxed_fn = reserve;
        their_core.hsa_queue_add_write_index_screlease_fn = reserve;
        their_core.hsa_queue_add_write_index_scacq_screl_fn = reserve;
        their_core.hsa_queue_load_write_index_relaxed_fn = reserved;
        their_core.hsa_queue_load_write_index_scacquire_fn = reserved;
        their_core.hsa_signal_store_relaxed_fn = their_core.hsa_signal_store_screlease_fn = ring;
        std::thread(let_signals_fall).detach();
    }
    begin_switching([](bool on) { is_tracing = on; });
    atexit(finish);
    return true;
}
