/* lib/libmpibootstrap-entry.so: put the agent in front of a command that only the image knows.
 *
 * The controller cannot see an image's ENTRYPOINT, so it names this library in LD_PRELOAD. The first
 * dynamically linked program of the container then becomes the agent, which runs that program in turn.
 *
 * It is linked with no C library, and calls only functions that every glibc and musl has. It avoids
 * getenv and unsetenv because bash brings its own, which do not work this early.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define SELF "/opt/mpibootstrap/lib/libmpibootstrap-entry.so"
#define AGENT "/opt/mpibootstrap/bin/mpibootstrap"
#define PRELOAD "LD_PRELOAD="
#define SEPARATORS ": "

extern char **environ;

static char *const PREFIX[] = {AGENT, "agent", "--from-entrypoint", "--"};

_Noreturn static void fail(const char *what)
{
    const char *parts[] = {"mpibootstrap: ", what, ": ", strerror(errno),
                           ". Give the container a 'command', or check the volume at /opt/mpibootstrap\n"};
    struct iovec line[sizeof parts / sizeof *parts];

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        line[i] = (struct iovec){(void *)parts[i], strlen(parts[i])};
    writev(STDERR_FILENO, line, sizeof parts / sizeof *parts);
    _exit(126);
}

static char **find(char **environment, const char *prefix)
{
    for (; *environment; environment++)
        if (strncmp(*environment, prefix, strlen(prefix)) == 0)
            return environment;
    return NULL;
}

/* In place, because main() is handed this same array and these same strings. */
static void leave_preload(char **environment)
{
    char **slot = find(environment, PRELOAD);

    if (!slot)
        return;
    char *list = *slot + strlen(PRELOAD), *item = list;
    while (*item) {
        size_t length = strcspn(item, SEPARATORS);
        char *rest = item + length + strspn(item + length, SEPARATORS);

        if (length != strlen(SELF) || strncmp(item, SELF, length) != 0) {
            item = rest;
            continue;
        }
        size_t kept = strlen(rest);
        memmove(item, rest, kept);
        memset(item + kept, 0, rest - item);
        if (!kept && item > list)
            item[-1] = '\0';
    }
    if (list[strspn(list, SEPARATORS)] == '\0')
        for (; *slot; slot++)
            slot[0] = slot[1];
}

/* musl passes a constructor no arguments, so they come from the kernel. */
static char *read_command_line(size_t *length)
{
    int file = open("/proc/self/cmdline", O_RDONLY);
    size_t capacity = 0;
    char *text = NULL;

    if (file < 0)
        fail("cannot open /proc/self/cmdline");
    for (*length = 0;;) {
        if (*length == capacity && !(text = realloc(text, capacity = 2 * capacity + 4096)))
            fail("cannot hold the command line");
        ssize_t count = read(file, text + *length, capacity - *length);
        if (count == 0)
            break;
        if (count > 0)
            *length += count;
        else if (errno != EINTR)
            fail("cannot read /proc/self/cmdline");
    }
    close(file);
    return text;
}

__attribute__((constructor)) static void enter(int argc, char **argv, char **glibc_environment)
{
    /* glibc may run this before it has set environ, but then it passes the array. */
    char **environment = environ ? environ : glibc_environment;
    size_t length, count = sizeof PREFIX / sizeof *PREFIX;

    (void)argc, (void)argv;
    leave_preload(environment);
    /* kubectl exec, probes and hooks have their parent outside the container. So does the container's own
     * command where it shares a PID namespace, and there it is not PID 1. */
    if (getppid() == 0 && getpid() != 1 && !find(environment, "MPIBOOTSTRAP_SHARED_PIDS="))
        return;

    char *text = read_command_line(&length);
    char **command = malloc((count + length + 1) * sizeof *command);
    if (!command)
        fail("cannot hold the command line");
    memcpy(command, PREFIX, sizeof PREFIX);
    for (char *word = text; word < text + length; word += strlen(word) + 1)
        command[count++] = word;
    command[count] = NULL;
    execve(AGENT, command, environment);
    fail("cannot run " AGENT);
}
