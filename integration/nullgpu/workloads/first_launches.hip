// first_launches KERNELS CODE_OBJECT...
// Loads each code object in turn, times the first launches of so many of its kernels k0, k1 and so
// on, and unloads it. Kernel kN has N + 1 workgroups.
#include "hip_program.h"

#include <string>
#include <vector>

int main(int argc, char **argv)
{
    REQUIRE(argc > 2);
    long kernels = argument(argc, argv, 1, 0);
    launch_and_wait(1);
    Stopwatch watch;
    for (int file = 2; file < argc; file++) {
        hipModule_t module;
        std::vector<hipFunction_t> functions(kernels);
        CHECK(hipModuleLoad(&module, argv[file]));
        for (long i = 0; i < kernels; i++)
            CHECK(hipModuleGetFunction(&functions[i], module, ("k" + std::to_string(i)).c_str()));
        watch.start();
        for (long i = 0; i < kernels; i++)
            CHECK(hipModuleLaunchKernel(functions[i], i + 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr,
                                        nullptr));
        watch.stop();
        CHECK(hipDeviceSynchronize());
        CHECK(hipModuleUnload(module));
    }
    watch.print(kernels * (argc - 2), "launches");
}
