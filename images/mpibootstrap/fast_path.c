/* Spares each end of an ssh the start of a Python, by asking the one that runs: the pod's agent.
 *
 * agent/control/local_server.py is the other end, and agent/ssh/fast_path.py has the format and makes every decision.
 */
#define _GNU_SOURCE
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "program.h"

#define MAX_MESSAGE 131072

static char message[MAX_MESSAGE];
static size_t length;

static int reach_agent(const char *run_dir)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = 5};
    size_t needed = snprintf(address.sun_path, sizeof address.sun_path, "%s/private/agent.sock", run_dir);
    int agent = needed < sizeof address.sun_path ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0) : -1;

    if (agent < 0)
        return -1;
    setsockopt(agent, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (connect(agent, (struct sockaddr *)&address, sizeof address) == 0)
        return agent;
    close(agent);
    return -1;
}

static void become(char **command, char **environment)
{
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    execve(command[0], command, environment);
}

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(2 * sizeof(int))];
};

/* Returns the connection, or -1. */
static int offer_streams(const char *run_dir, char *request, int first, int second)
{
    const int streams[] = {first, second};
    union rights rights = {
        .header = {.cmsg_len = CMSG_LEN(sizeof streams), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct iovec body = {request, strlen(request)};
    struct msghdr offer = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    int agent = reach_agent(run_dir);

    memcpy(rights.space + CMSG_LEN(0), streams, sizeof streams);
    if (agent < 0 || sendmsg(agent, &offer, MSG_NOSIGNAL) >= 0)
        return agent;
    close(agent);
    return -1;
}

/* As _hand_over in agent/ssh/forced_command.py. */
void hand_over_control(const char *run_dir)
{
    int agent = offer_streams(run_dir, "{}", STDIN_FILENO, STDOUT_FILENO);

    if (agent < 0)
        return;
    dup2(agent, STDIN_FILENO);
    become((char *[]){"/bin/sh", "-c", "read _", "mpibootstrap-control", NULL}, (char *[]){NULL});
    perror("mpibootstrap: cannot run /bin/sh");
    exit(1);
}

/* As agent/control/connect.py, in far less memory. */
void connect_client(const char *run_dir, const char *request)
{
    snprintf(message, sizeof message, "!%s", request);
    int agent = offer_streams(run_dir, message, STDIN_FILENO, STDOUT_FILENO);

    if (agent >= 0)
        exit(read(agent, message, 1) < 0);
}

/* As agent/output/rank_start.py. */
void start_rank(const char *run_dir, char **command)
{
    struct timeval timeout = {.tv_sec = 10};
    union rights rights = {0};
    struct iovec body = {message, 1};
    struct msghdr answer = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    const char *rank = getenv("RANK");
    int streams[2];

    snprintf(message, sizeof message, "!rank %s", rank ? rank : "");
    int agent = rank ? offer_streams(run_dir, message, STDOUT_FILENO, STDERR_FILENO) : -1;
    setsockopt(agent, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (recvmsg(agent, &answer, MSG_CMSG_CLOEXEC) > 0 && rights.header.cmsg_len == CMSG_LEN(sizeof streams)) {
        memcpy(streams, rights.space + CMSG_LEN(0), sizeof streams);
        dup2(streams[0], STDOUT_FILENO);
        dup2(streams[1], STDERR_FILENO);
    }
    execvp(command[0], command);
}

static void add(const char *word)
{
    size_t size = strlen(word) + 1;

    if (length + size <= MAX_MESSAGE)
        memcpy(message + length, word, size);
    length += size;
}

static void add_number(long number)
{
    char text[24];

    snprintf(text, sizeof text, "%ld", number);
    add(text);
}

/* Each reply is a folder, a count, that many arguments, and the variables. */
static void obey(size_t size)
{
    char **words = calloc(size + 2, sizeof *words), **next = words;

    if (!words)
        return;
    char *count = message + strlen(message) + 1, *word = count + strlen(count) + 1;
    for (long left = atol(count); word < message + size; word += strlen(word) + 1) {
        *next++ = word;
        /* Leaves the NULL that ends the arguments. */
        next += --left == 0;
    }
    if (!*message || chdir(message) == 0)
        become(words, words + atol(count) + 1);
}

void ask_agent(const char *run_dir, char **arguments, char **environment)
{
    struct timeval timeout = {.tv_sec = 5};
    char workdir[PATH_MAX];
    long count = 0;

    if (!getcwd(workdir, sizeof workdir))
        return;
    while (arguments[count])
        count++;
    add("?");
    add(run_dir);
    add(workdir);
    add_number(getppid());
    add_number(count);
    for (char **word = arguments; *word; word++)
        add(*word);
    for (char **entry = environment; *entry; entry++)
        add(*entry);

    int agent = length <= MAX_MESSAGE ? reach_agent(run_dir) : -1;
    if (agent < 0)
        return;
    setsockopt(agent, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    ssize_t size = send(agent, message, length, MSG_NOSIGNAL) < 0 ? -1 : recv(agent, message, MAX_MESSAGE, MSG_TRUNC);
    close(agent);
    if (size > 0 && size <= MAX_MESSAGE && message[size - 1] == '\0')
        obey(size);
}
