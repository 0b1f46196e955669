// devices
// For each GPU that HIP shows, prints its ordinal, PCI address and UUID, and runs ordinal + 1
// kernels on it, with the ordinal as their stream's number.
#include "hip_program.h"

int main()
{
    int gpus;
    CHECK(hipGetDeviceCount(&gpus));
    for (int gpu = 0; gpu < gpus; gpu++) {
        char pci[32];
        hipUUID uuid;
        CHECK(hipSetDevice(gpu));
        CHECK(hipDeviceGetPCIBusId(pci, sizeof pci, gpu));
        CHECK(hipDeviceGetUuid(&uuid, gpu));
        printf("%d %s GPU-%.16s\n", gpu, pci, uuid.bytes);
        launch(nullptr, gpu, gpu + 1);
        CHECK(hipDeviceSynchronize());
    }
}
