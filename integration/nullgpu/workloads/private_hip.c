/* private_hip
 * Links no ROCm library. As Python does with PyTorch, it opens a module with RTLD_LOCAL, and that
 * brings its own copies of HIP, HSA and ROCTx from the folder private/. */
#include "program.h"

#include <dlfcn.h>
#include <libgen.h>

int main(int argc, char **argv)
{
    char *path;
    REQUIRE(argc > 0 && asprintf(&path, "%s/private/libmodule.so", dirname(argv[0])) > 0);
    REQUIRE(!dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD));
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module)
        return fprintf(stderr, "%s\n", dlerror()), 1;
    void (*run)(void) = dlsym(module, "run");
    run();
}
