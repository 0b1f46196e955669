// mixed
// One of each common kind of HIP work. Each step is a ROCTx range.
// Prints whether data arrived: copies that the runtime does with a kernel move none on a null GPU.
#include "hip_program.h"

#include <cstring>
#include <vector>

__global__ void mixed_kernel(char *data) { data[threadIdx.x] = 1; }

template <class Work> static void step(const char *name, Work work)
{
    Range range(name);
    work();
    CHECK(hipGetLastError());
    CHECK(hipDeviceSynchronize());
}

int main()
{
    constexpr size_t MOST = 64 << 20;
    char *device, *other, *pinned, *extra;
    std::vector<char> pageable(MOST);
    hipStream_t first, second;
    hipEvent_t event;
    int gpus;

    CHECK(hipGetDeviceCount(&gpus));
    CHECK(hipMalloc(&device, MOST));
    CHECK(hipMalloc(&other, MOST));
    CHECK(hipHostMalloc(&pinned, MOST));
    CHECK(hipStreamCreate(&first));
    CHECK(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
    CHECK(hipEventCreate(&event));

    char mark = 0;
    for (char *host : {pinned, pageable.data()}) {
        for (size_t bytes : {size_t{64}, size_t{1} << 18, MOST}) {
            const char *name = host == pinned ? "pinned round trip" : "pageable round trip";
            step(name, [&] {
                memset(host, ++mark, bytes);
                CHECK(hipMemcpy(device, host, bytes, hipMemcpyHostToDevice));
                memset(host, 0, bytes);
                CHECK(hipMemcpy(host, device, bytes, hipMemcpyDeviceToHost));
            });
            printf("%s of %zu bytes: data %s\n", name, bytes,
                   host[bytes - 1] == mark ? "arrived" : "not moved");
        }
    }
    step("2D round trip", [&] {
        memset(pinned, ++mark, 1 << 20);
        CHECK(hipMemcpy2D(device, 2048, pinned, 1024, 512, 1024, hipMemcpyHostToDevice));
        memset(pinned, 0, 1 << 20);
        CHECK(hipMemcpy2D(pinned, 1024, device, 2048, 512, 1024, hipMemcpyDeviceToHost));
    });
    printf("2D round trip: data %s\n",
           pinned[1023 * 1024 + 511] == mark && !pinned[512] ? "arrived" : "not moved");

    step("device to device",
         [&] { CHECK(hipMemcpyAsync(other, device, 1 << 20, hipMemcpyDeviceToDevice, first)); });
    step("memset", [&] { CHECK(hipMemsetAsync(device, 0, 1 << 20, first)); });
    step("cross-stream event", [&] {
        mixed_kernel<<<1, 64, 0, first>>>(device);
        CHECK(hipEventRecord(event, first));
        CHECK(hipStreamWaitEvent(second, event, 0));
        mixed_kernel<<<2, 64, 0, second>>>(device);
    });
    step("host function", [&] {
        CHECK(hipLaunchHostFunc(first, [](void *) { puts("host function ran"); }, nullptr));
    });
    step("managed memory", [&] {
        CHECK(hipMallocManaged(&extra, 1 << 20));
        mixed_kernel<<<3, 64, 0, first>>>(extra);
        CHECK(hipFree(extra));
    });
    step("stream-ordered memory", [&] {
        CHECK(hipMallocAsync(&extra, 1 << 20, first));
        CHECK(hipFreeAsync(extra, first));
    });
    step("cooperative launch", [&] {
        void *arguments[] = {&device};
        CHECK(hipLaunchCooperativeKernel(mixed_kernel, dim3(4), dim3(64), arguments, 0, first));
    });
    if (gpus > 1)
        step("peer copy", [&] {
            CHECK(hipSetDevice(1));
            CHECK(hipMalloc(&extra, MOST));
            CHECK(hipSetDevice(0));
            CHECK(hipMemcpyPeer(extra, 1, device, 0, MOST));
            CHECK(hipFree(extra));
        });
    puts("all steps finished");
}
