// scripted [ROCTX LIBRARY]
// Does the words on each line of its input, and then prints its CLOCK_BOOTTIME:
//   push:NAME pop mark:NAME   ROCTx
//   pause resume              of the named library
//   timed:N:GRID[:NS]         launches N of timed_kernel, each with GRID workgroups
//   simple:N:GRID[:NS]        the same of simple_kernel
//   hang                      launches a kernel that never ends
//   copy malloc wait          a copy of 8 MB to the GPU; an allocation and its release; a wait
//   pinned                    a copy of 1 MB of pinned memory to the GPU, which is not waited for
//   rows:N                    a 2D copy of N rows, whose pitch is no multiple of 4
//   streams:N                 N times: makes a stream, launches a kernel on it, and destroys it
//   graph:N[:1:NS]            captures N of timed_kernel into a graph, and launches that
//   poll:N  poll_event:N      N calls of hipStreamQuery; the same of hipEventQuery, on no event
//   spin                      polls the default stream until its work is done
//   sleep:MS segv
#include "hip_program.h"

#include <dlfcn.h>
#include <sys/resource.h>

#include <csignal>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

extern "C" __global__ void simple_kernel(order) {}

static void control(const char *library, const char *name)
{
    void *function = dlsym(dlopen(library, RTLD_NOW | RTLD_LOCAL), name);
    REQUIRE(function && reinterpret_cast<int (*)(uint64_t)>(function)(0) == 0);
}

static void replay(unsigned long kernels, unsigned long ns)
{
    hipStream_t stream;
    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch(stream, 1, kernels, ns);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(executable, stream));
}

static void use_streams(unsigned long count)
{
    for (unsigned number = 1; number <= count; number++) {
        hipStream_t stream;
        CHECK(hipStreamCreate(&stream));
        launch(stream, number, 1);
        CHECK(hipStreamSynchronize(stream));
        CHECK(hipStreamDestroy(stream));
    }
    let_streams_go();
}

static void *pinned()
{
    static void *memory;
    if (!memory)
        CHECK(hipHostMalloc(&memory, 8 << 20));
    return memory;
}

static void perform(const std::string &word, const char *library, void *device)
{
    static std::vector<char> host(8 << 20);
    std::string verb = word.substr(0, word.find(':')), rest = word.substr(word.find(':') + 1);
    unsigned long count = 0, grid = 0, ns = 0;
    sscanf(rest.c_str(), "%lu:%lu:%lu", &count, &grid, &ns);
    if (verb == "push") {
        roctxRangePush(rest.c_str());
    } else if (verb == "pop") {
        roctxRangePop();
    } else if (verb == "mark") {
        roctxMark(rest.c_str());
    } else if (verb == "pause" || verb == "resume") {
        control(library, verb == "pause" ? "roctxProfilerPause" : "roctxProfilerResume");
    } else if (verb == "timed" || verb == "simple") {
        auto kernel = verb == "timed" ? timed_kernel : simple_kernel;
        while (count--)
            kernel<<<grid, 64>>>(order_for(0, ns));
    } else if (verb == "hang") {
        launch(nullptr, 0, 1, FOREVER);
    } else if (verb == "copy") {
        CHECK(hipMemcpy(device, host.data(), host.size(), hipMemcpyHostToDevice));
    } else if (verb == "pinned") {
        CHECK(hipMemcpyAsync(device, pinned(), 1 << 20, hipMemcpyHostToDevice, nullptr));
    } else if (verb == "rows") {
        CHECK(hipMemcpy2D(device, 1021, pinned(), 1019, 999, count, hipMemcpyHostToDevice));
    } else if (verb == "streams") {
        use_streams(count);
    } else if (verb == "graph") {
        replay(count, ns);
    } else if (verb == "malloc") {
        CHECK(hipMalloc(&device, 4 << 20));
        CHECK(hipFree(device));
    } else if (verb == "wait") {
        CHECK(hipDeviceSynchronize());
    } else if (verb == "poll" || verb == "poll_event") {
        while (count--)
            (void)(verb == "poll" ? hipStreamQuery(nullptr) : hipEventQuery(nullptr));
        (void)hipGetLastError();
    } else if (verb == "spin") {
        while (hipStreamQuery(nullptr) == hipErrorNotReady) {
        }
    } else if (verb == "sleep") {
        usleep(count * 1000);
    } else {
        REQUIRE(verb == "segv");
        rlimit no_core = {};
        setrlimit(RLIMIT_CORE, &no_core);
        raise(SIGSEGV);
    }
}

int main(int argc, char **argv)
{
    void *device;
    CHECK(hipMalloc(&device, 8 << 20));
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        for (std::string word; words >> word;)
            perform(word, argc > 1 ? argv[1] : nullptr, device);
        std::cout << now_ns(CLOCK_BOOTTIME) << std::endl;
    }
}
