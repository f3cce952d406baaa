/* bin/mpibootstrap: start the bundled Python, out of reach of the image's loader and OpenSSL settings.
 *
 * It is static, so those settings cannot affect it either. The agent puts them back for the user's program.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "program.h"

#define PYTHON BUNDLE "/libexec/python3"
#define SAVED "MPIBOOTSTRAP_SAVED_"
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

extern char **environ;

static const char *const HIDDEN[] = {"LD_", "OPENSSL_", "GLIBC_TUNABLES=", "GCONV_PATH=", "LOCPATH="};
static char *const COMMAND[] = {PYTHON, "-I", "-S", "-B", "-X", "utf8", BUNDLE "/libexec/start.pyc"};

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (!memory) {
        fputs("mpibootstrap: out of memory\n", stderr);
        exit(126);
    }
    return memory;
}

static int is_hidden(const char *entry)
{
    for (size_t i = 0; i < COUNT(HIDDEN); i++)
        if (strncmp(entry, HIDDEN[i], strlen(HIDDEN[i])) == 0)
            return 1;
    return 0;
}

/* A value that an outer run saved gives way to one that was set since. */
static int is_superseded(const char *entry)
{
    if (strncmp(entry, SAVED, strlen(SAVED)) != 0)
        return 0;
    entry += strlen(SAVED);
    for (char **other = environ; *other; other++)
        if (is_hidden(*other) && strncmp(*other, entry, strcspn(entry, "=") + 1) == 0)
            return 1;
    return 0;
}

static char **renamed_environment(void)
{
    size_t count = 0;

    while (environ[count])
        count++;
    char **result = allocate(count + 1, sizeof *result), **next = result;
    for (char **entry = environ; *entry; entry++) {
        if (is_hidden(*entry))
            *next++ = strcat(strcpy(allocate(sizeof SAVED + strlen(*entry), 1), SAVED), *entry);
        else if (!is_superseded(*entry))
            *next++ = *entry;
    }
    return result;
}

static int is(const char *word, const char *text)
{
    return word && strcmp(word, text) == 0;
}

/* The agent's modes that run in every pod, or for every ssh or rank. Returns where Python must do the work. */
static void try_without_python(char **mode, char **environment)
{
    const char *named = getenv("MPIBOOTSTRAP_RUN_DIR"), *run_dir = named ? named : "/run/mpibootstrap";

    if (is(mode[0], "--copy-to") && mode[1]) {
        copy_bundle(mode[1], is(mode[2], "--worker"));
        exit(0);
    } else if (is(mode[0], "--session") && mode[1]) {
        if (is(getenv("SSH_ORIGINAL_COMMAND"), "mpibootstrap-control"))
            hand_over_control(mode[1]);
        else
            ask_agent(mode[1], mode, environment);
    } else if (is(mode[0], "--ssh")) {
        ask_agent(run_dir, mode, environment);
    } else if (is(mode[0], "--connect") && mode[1]) {
        connect_client(run_dir, mode[1]);
    } else if (is(mode[0], "--rank") && mode[1] && !is(mode[1], "mpibootstrap-python")) {
        start_rank(run_dir, mode + 1);
    }
}

/* The kernel would drop it, since PID 1 has no handler yet. sigterm.py unblocks it. */
static void block_sigterm(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

int main(int argc, char **argv)
{
    char **command = allocate(COUNT(COMMAND) + argc + 1, sizeof *command), **environment = renamed_environment();

    if (getpid() == 1)
        block_sigterm();
    if (argc > 2 && is(argv[1], "agent"))
        try_without_python(argv + 2, environment);
    memcpy(command, COMMAND, sizeof COMMAND);
    for (int i = 1; i < argc; i++)
        command[COUNT(COMMAND) + i - 1] = argv[i];
    execve(PYTHON, command, environment);
    fprintf(stderr, "mpibootstrap: cannot run " PYTHON ": %s. The whole bundle must be at /opt/mpibootstrap, "
                    "on a file system that allows execution\n", strerror(errno));
    return 126;
}
