// The module that private_hip opens. Runs 10 kernels in the range "module", and prints the path of
// each copy of HIP, HSA and ROCTx in the process.
#include "../workloads/hip_program.h"

#include <link.h>

#include <cstring>

static int print_runtime(dl_phdr_info *library, size_t, void *)
{
    for (const char *name : {"/libamdhip64", "/libhsa-runtime64", "/libroctx64"})
        if (strstr(library->dlpi_name, name))
            puts(library->dlpi_name);
    return 0;
}

extern "C" void run()
{
    Range range("module");
    launch_and_wait(10);
    dl_iterate_phdr(print_runtime, nullptr);
}
