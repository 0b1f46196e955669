/* Stands in for the pause and resume of the SDK's ROCTx library, which no registry has. It says on
 * standard error that it was called. */
#include <stdint.h>
#include <stdio.h>

int roctxProfilerPause(uint64_t thread)
{
    return fprintf(stderr, "the library pauses thread %lu\n", thread) < 0;
}

int roctxProfilerResume(uint64_t thread)
{
    return fprintf(stderr, "the library resumes thread %lu\n", thread) < 0;
}
