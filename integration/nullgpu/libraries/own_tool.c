/* A tool of HSA's, for HSA_TOOLS_LIB or to be preloaded. It prints when it is loaded. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

bool OnLoad(void *table, uint64_t version, uint64_t failed, const char *const *names)
{
    (void)table, (void)version, (void)failed, (void)names;
    return puts("the program's own OnLoad") >= 0;
}
