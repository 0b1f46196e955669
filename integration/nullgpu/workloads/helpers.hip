// helpers MODE
// Each mode but the last has 10 steps, and each of those has 10 kernels of 100 us.
//   pool      two threads launch them, half each, while the main thread is in "step N"
//   autograd  a thread with PyTorch's name launches half, inside a range of its own, while a third
//             thread has a range open
//   requests  each step starts a range "request", and all of those are stopped at the end
//   blocked   a host callback of 300 ms holds a stream, and a second GPU waits for that one's event
#include "hip_program.h"

#include <pthread.h>
#include <string>
#include <thread>
#include <vector>

static void five() { launch(nullptr, 0, 5, 100000); }

template <typename Work> static void steps(Work work)
{
    for (int step = 0; step < 10; step++) {
        Range range(("step " + std::to_string(step)).c_str());
        work();
        CHECK(hipDeviceSynchronize());
    }
}

static void autograd()
{
    roctx_range_id_t loading;
    std::thread([&] { loading = roctxRangeStartA("load data"); }).join();
    steps([] {
        five();
        Range range("backward");
        std::thread([] {
            pthread_setname_np(pthread_self(), "pt_autograd_0");
            Range own("all_reduce");
            five();
        }).join();
    });
    roctxRangeStop(loading);
}

static void blocked()
{
    hipStream_t held, waiting;
    hipEvent_t event;
    CHECK(hipStreamCreateWithFlags(&held, hipStreamNonBlocking));
    CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    launch(held, 1, 1);
    CHECK(hipSetDevice(1));
    CHECK(hipStreamCreateWithFlags(&waiting, hipStreamNonBlocking));
    launch(waiting, 2, 1);
    CHECK(hipDeviceSynchronize());

    CHECK(hipSetDevice(0));
    launch(held, 1, 1);
    CHECK(hipLaunchHostFunc(held, [](void *) { usleep(300000); }, nullptr));
    CHECK(hipStreamSynchronize(held));
    launch(held, 1, 1, 500000000);
    CHECK(hipEventRecord(event, held));
    CHECK(hipSetDevice(1));
    CHECK(hipStreamWaitEvent(waiting, event, 0));
    launch(waiting, 2, 1);
    CHECK(hipStreamSynchronize(waiting));
}

int main(int argc, char **argv)
{
    std::string mode = argc > 1 ? argv[1] : "pool";
    launch_and_wait(1);
    if (mode == "pool") {
        steps([] {
            std::thread one(five), other(five);
            one.join(), other.join();
        });
    } else if (mode == "autograd") {
        autograd();
    } else if (mode == "requests") {
        Range range("serve");
        std::vector<roctx_range_id_t> requests;
        steps([&] { requests.push_back(roctxRangeStartA("request")), five(), five(); });
        for (auto request : requests)
            roctxRangeStop(request);
    } else {
        blocked();
    }
    let_streams_go();
}
