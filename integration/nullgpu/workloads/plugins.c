/* plugins LIBRARY...
 * Opens all the libraries, each in a scope of its own, and then runs the main function of each. */
#include "program.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *libraries[argc];
    for (int index = 1; index < argc; index++)
        REQUIRE(libraries[index] = dlopen(argv[index], RTLD_NOW | RTLD_LOCAL));
    for (int index = 1; index < argc; index++) {
        int (*run)(int, char **) = (int (*)(int, char **))dlsym(libraries[index], "main");
        REQUIRE(run && run(1, &argv[index]) == 0);
    }
}
