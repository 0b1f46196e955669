/* embedding LIBPYTHON: launches before Python is loaded, before it has started, from within it,
 * after it has ended, and from within it again. The widths of the grids count from 1. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(library, name, ...) ((long (*)())dlsym(library, #name))(__VA_ARGS__)

static void *hip, *kernel;

static void *launch(void *self, void *arguments)
{
    static long width;
    static char order[32];
    CALL(hip, hipModuleLaunchKernel, kernel, ++width, 1L, 1L, 1L, 1L, 1L, 0L, NULL,
         (void *[]){order}, NULL);
    CALL(hip, hipDeviceSynchronize);
    return self;
}

/* No extension module can be imported, since Python's names are not global. */
static void run(void *python, const char *function)
{
    static struct {
        const char *name;
        void *(*function)(void *, void *);
        int flags;
        const char *text;
    } method = {"launch", launch, 1};
    char source[100];
    CALL(python, Py_Initialize);
    long module = CALL(python, PyImport_AddModule, "__main__");
    long immortal = (long)dlsym(python, "_Py_NoneStruct");
    long object = CALL(python, PyCFunction_NewEx, &method, immortal, NULL);
    CALL(python, PyModule_AddObject, module, "launch", object);
    snprintf(source, sizeof source, "\ndef %s():\n    launch()\n%s()", function, function);
    if ((int)CALL(python, PyRun_SimpleString, source) || (int)CALL(python, Py_FinalizeEx))
        exit(1);
}

int main(int argc, char **argv)
{
    void *module;
    hip = dlopen(getenv("HIP_LIBRARY"), RTLD_NOW);
    CALL(hip, hipModuleLoad, &module, getenv("CODE_OBJECT"));
    CALL(hip, hipModuleGetFunction, &kernel, module, "timed_kernel");
    launch(NULL, NULL);
    void *python = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    launch(NULL, NULL);
    run(python, "first");
    launch(NULL, NULL);
    run(python, "again");
}
