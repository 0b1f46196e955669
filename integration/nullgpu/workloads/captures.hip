// captures MODE [replays]
// Graphs that are captured under ranges. Each kernel has as many workgroups as its range's name
// says: "on 3" has three. Modes: ranges, steps, update, fork, alike, disabled, helper, two, wide,
// swapped; paused, which needs a $ROCTX_LIBRARY that can pause; and asked, which replays for each
// line of input.
#include "hip_program.h"

#include <dlfcn.h>
#include <string>
#include <thread>

__global__ void first(order) {}

__global__ void second(order) {}

static hipStream_t stream, side;
static float *memory;

static void kernel(unsigned size, hipStream_t on = stream, void (*code)(order) = first)
{
    code<<<size, 64, 0, on>>>(order_for(size, 20000));
}

static void in_range(const char *word, unsigned size, hipStream_t on = stream)
{
    Range range((std::string(word) + " on " + std::to_string(size)).c_str());
    kernel(size, on);
}

template <typename Calls> static hipGraph_t capture(Calls calls)
{
    hipGraph_t graph;
    Range around("capture");
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    calls();
    CHECK(hipStreamEndCapture(stream, &graph));
    return graph;
}

static hipGraphExec_t instantiate(hipGraph_t graph, bool destroy = true)
{
    hipGraphExec_t executable;
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    if (destroy)
        CHECK(hipGraphDestroy(graph));
    return executable;
}

static void follow(hipStream_t later, hipStream_t earlier)
{
    hipEvent_t event;
    CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    CHECK(hipEventRecord(event, earlier));
    CHECK(hipStreamWaitEvent(later, event, 0));
}

static void layers()
{
    kernel(9);
    {
        Range attention("attention");
        kernel(1);
        kernel(1, stream, second);
        CHECK(hipMemsetAsync(memory, 0, 256, stream));
    }
    roctx_range_id_t mlp = roctxRangeStartA("mlp");
    kernel(1);
    in_range("gate", 2);
    in_range("gate", 2);
    roctxRangeStop(mlp);
}

static void forked(bool alike)
{
    in_range("before", 1);
    follow(side, stream);
    Range both("branches");
    for (unsigned size : {2, 4}) {
        in_range("left", size);
        in_range("right", size + !alike, side);
    }
    follow(stream, side);
    in_range("after", 1);
}

static void control(const char *function)
{
    void *roctx = dlopen(getenv("ROCTX_LIBRARY"), RTLD_NOW);
    auto found = reinterpret_cast<int (*)(uint64_t)>(dlsym(roctx, function));
    REQUIRE(found);
    found(0);
}

int main(int argc, char **argv)
{
    std::string mode = argc > 1 ? argv[1] : "ranges";
    long replays = argument(argc, argv, 2, 4);
    CHECK(hipMalloc(&memory, 256));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamCreate(&side));
    auto replay = [&](hipGraphExec_t executable) {
        for (long i = 0; i < replays; i++) {
            if (mode == "steps")
                roctxRangePush("decode");
            CHECK(hipGraphLaunch(executable, stream));
            CHECK(hipStreamSynchronize(stream));
            if (mode == "steps")
                roctxRangePop();
        }
    };

    if (mode == "ranges" || mode == "steps") {
        replay(instantiate(capture(layers)));
    } else if (mode == "asked") {
        hipGraphExec_t executable = instantiate(capture(layers));
        for (char line[16]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout))
            replay(executable);
    } else if (mode == "paused") {
        control("roctxProfilerPause");
        hipGraphExec_t executable = instantiate(capture(layers));
        control("roctxProfilerResume");
        replay(executable);
    } else if (mode == "fork" || mode == "alike") {
        replay(instantiate(capture([&] { forked(mode == "alike"); })));
    } else if (mode == "helper") {
        replay(instantiate(capture([] {
            Range range("backward on 1");
            std::thread([] { kernel(1); }).join();
        })));
    } else if (mode == "wide") {
        replay(instantiate(capture([] {
            in_range("before", 9);
            hipStream_t experts[20];
            for (hipStream_t &expert : experts) {
                CHECK(hipStreamCreate(&expert));
                follow(expert, stream);
            }
            for (hipStream_t expert : experts) {
                in_range("expert", 1, expert);
                follow(stream, expert);
            }
            in_range("after", 8);
        })));
    } else if (mode == "swapped") {
        hipGraph_t graph = capture([] {
            follow(side, stream);
            in_range("left", 1), in_range("right", 2, side);
            follow(stream, side);
        });
        hipGraphExec_t executable = instantiate(graph, false);
        replay(executable);
        hipGraphNode_t nodes[2];
        size_t count = 2;
        CHECK(hipGraphGetNodes(graph, nodes, &count));
        for (hipGraphNode_t node : nodes) {
            hipKernelNodeParams params;
            CHECK(hipGraphKernelNodeGetParams(node, &params));
            params.gridDim.x = 3 - params.gridDim.x;
            CHECK(hipGraphExecKernelNodeSetParams(executable, node, &params));
        }
        replay(executable);
    } else if (mode == "two") {
        // The second takes the handles of the first.
        for (const char *word : {"old", "new"}) {
            hipGraphExec_t executable = instantiate(capture([&] { in_range(word, 1); }));
            replay(executable);
            CHECK(hipGraphExecDestroy(executable));
        }
    } else {
        auto pair = [](const char *word) {
            return capture([&] { in_range(word, 1), in_range(word, 2); });
        };
        hipGraph_t graph = pair("old");
        hipGraphExec_t executable = instantiate(graph, false);
        replay(executable);
        hipGraphNode_t node;
        size_t count = 1;
        hipGraphExecUpdateResult result;
        if (mode == "update") {
            CHECK(hipGraphExecUpdate(executable, pair("new"), &node, &result));
        } else {
            CHECK(hipGraphGetRootNodes(graph, &node, &count));
            CHECK(hipGraphNodeSetEnabled(executable, node, 0));
        }
        replay(executable);
    }
    let_streams_go();
}
