// from_memory CODE_OBJECT
// Reads a code object that has timed_kernel, loads it from memory, and launches that once.
#include "hip_program.h"

#include <fstream>
#include <iterator>
#include <vector>

int main(int, char **argv)
{
    std::ifstream file(argv[1], std::ios::binary);
    std::vector<char> image(std::istreambuf_iterator<char>(file), {});
    hipModule_t module;
    hipFunction_t kernel;
    order asked = order_for(0, 0);
    void *arguments[] = {&asked};

    CHECK(hipModuleLoadData(&module, image.data()));
    CHECK(hipModuleGetFunction(&kernel, module, "timed_kernel"));
    CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(hipDeviceSynchronize());
    CHECK(hipModuleUnload(module));
}
