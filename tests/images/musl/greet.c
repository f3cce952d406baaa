/* Print the arguments and LD_PRELOAD, one a line. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    const char *preload = getenv("LD_PRELOAD");

    for (int i = 1; i < argc; i++)
        printf("argument: %s\n", argv[i]);
    printf("LD_PRELOAD: %s\n", preload ? preload : "unset");
    return 0;
}
