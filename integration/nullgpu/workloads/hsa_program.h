/* What the programs that use HSA alone share. */
#pragma once

#include "program.h"

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        hsa_status_t status = (call);                                                              \
        if (status != HSA_STATUS_SUCCESS) {                                                        \
            fprintf(stderr, "%s failed: 0x%x\n", #call, status);                                   \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static hsa_agent_t cpu, gpus[64];
static unsigned gpu_count;

static inline hsa_status_t note_agent(hsa_agent_t agent, void *unused)
{
    hsa_device_type_t type;
    (void)unused;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_GPU && gpu_count < 64)
        gpus[gpu_count++] = agent;
    else if (type == HSA_DEVICE_TYPE_CPU && !cpu.handle)
        cpu = agent;
    return HSA_STATUS_SUCCESS;
}

static inline hsa_status_t first_global_pool(hsa_amd_memory_pool_t pool, void *out)
{
    hsa_amd_segment_t segment;
    CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    if (segment != HSA_AMD_SEGMENT_GLOBAL)
        return HSA_STATUS_SUCCESS;
    *(hsa_amd_memory_pool_t *)out = pool;
    return HSA_STATUS_INFO_BREAK;
}

static inline void *allocate(hsa_agent_t owner, hsa_agent_t user, size_t bytes)
{
    hsa_amd_memory_pool_t pool = {0};
    void *memory;
    hsa_amd_agent_iterate_memory_pools(owner, first_global_pool, &pool);
    CHECK(hsa_amd_memory_pool_allocate(pool, bytes, 0, &memory));
    CHECK(hsa_amd_agents_allow_access(1, &user, NULL, memory));
    return memory;
}

static inline void await(hsa_signal_t signal)
{
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED) > 0) {
    }
}

/* timed_kernel, from ARCHITECTURE.hsaco in this folder. */
static inline hsa_executable_symbol_t load_kernel(hsa_agent_t gpu, const char *folder)
{
    char name[64], *path;
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    hsa_executable_symbol_t symbol;
    CHECK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, name));
    REQUIRE(asprintf(&path, "%s/%s.hsaco", folder, name) > 0);
    CHECK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
    CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                    &executable));
    CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    CHECK(hsa_executable_freeze(executable, NULL));
    CHECK(hsa_executable_get_symbol_by_name(executable, "timed_kernel.kd", &gpu, &symbol));
    return symbol;
}

static inline uint64_t address_of(hsa_executable_symbol_t symbol)
{
    uint64_t object;
    CHECK(
        hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object));
    return object;
}
