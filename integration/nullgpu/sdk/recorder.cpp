// A tool of rocprofiler-sdk that writes each callback to $SDK_RECORDING as a line of JSON, for
// harness/sdk_replay.py. After each kernel it adds what the null GPU cannot give: made-up counters
// and samples, laid out by the SDK's own headers.
#include "tool.h"

#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <typeinfo>

namespace {

using std::string, std::to_string;

FILE *out;
std::mutex &writing = *new std::mutex;
uint64_t operations_begun;
auto &code_objects = *new std::map<uint64_t, uint64_t>;

string hex(const void *start, size_t bytes)
{
    string text = "\"";
    for (auto *byte = static_cast<const unsigned char *>(start); bytes--; byte++)
        text += {"0123456789abcdef"[*byte >> 4], "0123456789abcdef"[*byte & 15]};
    return text + '"';
}

template <class T> string hex(const T &value) { return hex(&value, sizeof value); }

// The word at this offset of a payload points to these bytes.
string points(size_t offset, const void *to, size_t bytes)
{
    return "[" + to_string(offset) + "," + hex(to, bytes) + "],";
}

string points(size_t offset, const string &text)
{
    return points(offset, text.c_str(), text.size() + 1);
}

string list(string items) { return "[" + items.substr(0, items.size() - !items.empty()) + "]"; }

struct Arguments {
    const char *payload;
    bool returned;
    const char *first = nullptr;
    string offsets{}, pointers{};
};

int on_argument(rocprofiler_callback_tracing_kind_t, rocprofiler_tracing_operation_t, uint32_t,
                const void *address, int32_t indirection, const char *type, const char *name,
                const char *, int32_t, void *data)
{
    auto &all = *static_cast<Arguments *>(data);
    all.first = all.first ? all.first : static_cast<const char *>(address);
    size_t offset = static_cast<const char *>(address) - all.first;
    all.offsets += "[\"" + string(name) + "\"," + to_string(offset) + "],";
    const char *pointer = nullptr;
    if (indirection)
        memcpy(&pointer, all.payload + 8 + offset, sizeof pointer);
    if (pointer && !strcmp(type, typeid(const char *).name()))
        all.pointers += points(8 + offset, pointer);
    else if (pointer && indirection > 1 && all.returned)
        all.pointers += points(8 + offset, pointer, sizeof pointer);
    return 0;
}

// Counter 7 has two instances and counter 9 has one. An instance's ID is 100 times its counter's,
// plus its number.
string counters(const rocprofiler_callback_tracing_kernel_dispatch_data_t &ran)
{
    rocprofiler_dispatch_counting_service_data_t data{};
    data.size = sizeof data;
    data.start_timestamp = ran.start_timestamp, data.end_timestamp = ran.end_timestamp;
    data.dispatch_info = ran.dispatch_info;
    rocprofiler_counter_record_t values[3]{};
    values[0].id = 700, values[0].counter_value = ran.dispatch_info.dispatch_id;
    values[1].id = 900, values[1].counter_value = 0.25;
    values[2].id = 701, values[2].counter_value = 1000;
    return "\"counted\":" + hex(data) + ",\"values\":" + hex(values) + ",\"value_count\":3," +
           "\"counted_times_at\":" + to_string(offsetof(decltype(data), start_timestamp));
}

template <class Sample>
string sample(uint32_t kind, Sample made,
              const rocprofiler_callback_tracing_kernel_dispatch_data_t &ran)
{
    made.size = sizeof made;
    made.pc.code_object_id = code_objects[ran.dispatch_info.kernel_id];
    made.exec_mask = 0x8000'0000'0000'00ff;
    made.dispatch_id = ran.dispatch_info.dispatch_id;
    return "{\"kind\":" + to_string(kind) + ",\"payload\":" + hex(made) +
           ",\"time_at\":" + to_string(offsetof(Sample, timestamp)) +
           ",\"offset_at\":" + to_string(offsetof(Sample, pc.code_object_offset)) +
           ",\"external_at\":" + to_string(offsetof(Sample, correlation_id.external)) + "},";
}

string samples(const rocprofiler_callback_tracing_kernel_dispatch_data_t &ran)
{
    rocprofiler_pc_sampling_record_stochastic_v0_t issued{}, stalled{};
    issued.wave_issued = 1, issued.wave_count = 5, issued.wave_in_group = 255;
    issued.inst_type = ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_DUAL_VALU;
    stalled.inst_type = ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_NO_INST, stalled.wave_count = 31;
    stalled.snapshot.reason_not_issued =
        ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_SLEEP_WAIT;
    stalled.snapshot.reserved0 = stalled.snapshot.arb_state_issue_valu = 1, stalled.reserved = 3;
    return "\"stochastic\":" +
           list(sample(ROCPROFILER_PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE, issued, ran) +
                sample(ROCPROFILER_PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE, stalled, ran)) +
           ",\"host_trap\":" +
           list(sample(ROCPROFILER_PC_SAMPLING_RECORD_HOST_TRAP_V0_SAMPLE,
                       rocprofiler_pc_sampling_record_host_trap_v0_t{}, ran));
}

void on_record(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t *kept, void *)
{
    std::lock_guard<std::mutex> one_at_a_time(writing);
    auto *payload = static_cast<const char *>(record.payload);
    Arguments arguments{payload, record.phase == ROCPROFILER_CALLBACK_PHASE_EXIT};
    string more;
    if (record.kind == ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API) {
        CHECK(rocprofiler_iterate_callback_tracing_kind_operation_args(record, on_argument, 0,
                                                                       &arguments));
    } else if (record.kind == ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT) {
        using Code = rocprofiler_callback_tracing_code_object_load_data_t;
        using Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
        if (record.operation == ROCPROFILER_CODE_OBJECT_LOAD) {
            // The folder is no part of the recording.
            string uri = static_cast<Code *>(record.payload)->uri;
            uri = uri.rfind("file:", 0) ? uri : "file:///app" + uri.substr(uri.rfind('/'));
            arguments.pointers = points(offsetof(Code, uri), uri);
            more = ",\"memory_at\":" + to_string(offsetof(Code, memory_base));
        } else if (record.operation == ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER) {
            auto *symbol = static_cast<Symbol *>(record.payload);
            code_objects[symbol->kernel_id] = symbol->code_object_id;
            arguments.pointers = points(offsetof(Symbol, kernel_name), symbol->kernel_name);
        } else {
            return;
        }
    } else if (record.kind == ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH) {
        auto &ran =
            *static_cast<rocprofiler_callback_tracing_kernel_dispatch_data_t *>(record.payload);
        auto &info = ran.dispatch_info;
        more = ",\"dispatch\":" +
               list(to_string(info.agent_id.handle) + "," + to_string(info.kernel_id) + "," +
                    to_string(info.dispatch_id) + ",") +
               "," + counters(ran);
        if (record.operation == ROCPROFILER_KERNEL_DISPATCH_COMPLETE)
            more += "," + samples(ran);
    }
    if (record.phase == ROCPROFILER_CALLBACK_PHASE_ENTER)
        kept->value = ++operations_begun;
    const char *name;
    CHECK(rocprofiler_query_callback_tracing_kind_operation_name(record.kind, record.operation,
                                                                 &name, nullptr));
    fprintf(
        out,
        "{\"name\":\"%s\",\"thread\":%d,\"kind\":%d,\"operation\":%d,\"phase\":%d,\"begun\":%lu,"
        "\"payload\":%s,\"points\":%s,\"arguments\":%s%s}\n",
        name, gettid(), record.kind, record.operation, record.phase, kept ? kept->value : 0,
        hex(payload, *reinterpret_cast<const uint64_t *>(payload)).c_str(),
        list(arguments.pointers).c_str(), list(arguments.offsets).c_str(), more.c_str());
}

rocprofiler_status_t on_agents(rocprofiler_agent_version_t, const void **all, size_t count, void *)
{
    string agents;
    for (size_t i = 0; i < count; i++) {
        auto *agent = static_cast<const rocprofiler_agent_v0_t *>(all[i]);
        agents += "{\"payload\":" + hex(*agent) + ",\"points\":" +
                  list(points(offsetof(rocprofiler_agent_v0_t, name), agent->name)) + "},";
    }
    rocprofiler_pc_sampling_configuration_t offers[] = {
        {sizeof offers[0], ROCPROFILER_PC_SAMPLING_METHOD_HOST_TRAP,
         ROCPROFILER_PC_SAMPLING_UNIT_TIME, 1, 1 << 30, 0},
        {sizeof offers[0], ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC,
         ROCPROFILER_PC_SAMPLING_UNIT_CYCLES, 256, 1 << 30,
         ROCPROFILER_PC_SAMPLING_CONFIGURATION_FLAGS_INTERVAL_POW2},
    };
    fprintf(out, "{\"version\":%d,\"agents\":%s,\"offers\":%s,\"offer_count\":2}\n",
            ROCPROFILER_VERSION, list(agents).c_str(), hex(offers).c_str());
    return ROCPROFILER_STATUS_SUCCESS;
}

} // namespace

void start(rocprofiler_context_id_t context)
{
    const char *path = getenv("SDK_RECORDING");
    if (!path || !(out = fopen(path, "w"))) {
        perror("SDK_RECORDING");
        abort();
    }
    CHECK(rocprofiler_query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_0, on_agents,
                                             sizeof(rocprofiler_agent_v0_t), nullptr));
    for (auto kind :
         {ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, ROCPROFILER_CALLBACK_TRACING_RCCL_API,
          ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH,
          ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY, ROCPROFILER_CALLBACK_TRACING_MEMORY_ALLOCATION,
          ROCPROFILER_CALLBACK_TRACING_SCRATCH_MEMORY})
        CHECK(rocprofiler_configure_callback_tracing_service(context, kind, nullptr, 0, on_record,
                                                             nullptr));
}

void finish() { fflush(out); }
