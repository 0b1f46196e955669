/* before_main
 * Is linked with a library that starts HIP as it is loaded, which is before the constructor of any
 * preloaded library. Runs five kernels for each line of its input, and answers "done". */
#include <stdio.h>

void launch_five(void);

int main(void)
{
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        launch_five();
        puts("done");
    }
}
