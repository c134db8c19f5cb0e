/* Which call is to fail. BBVIEW_TEST_FAULT is "WHO[:WHAT] N HOW WITNESS".
 *
 *   WHO       a rank's number, "agent", or a command's name
 *   WHAT      counts only this: a call's name, or "store" for the process's changes to shared
 *             memory. Without it, every system call and allocation counts.
 *   HOW       number N fails "once", or "always" from there on; it "kills" or "stops" the process;
 *             or the plan only "notes" it and all later ones
 *   WITNESS   a file that gets a line when it comes to that: the call, and its descriptor's file
 *
 * With BBVIEW_TEST_FAULT_AFTER, nothing counts until the file of that name has bytes in it. */
#ifndef TEST_FAULT_PLAN_H
#define TEST_FAULT_PLAN_H

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    char what[64], how[16];
    long target;
    const char *witness, *_Atomic after;
    atomic_long count;
} plan;

__attribute__((constructor)) static void read_plan(int argc, char **argv)
{
    const char *text = getenv("BBVIEW_TEST_FAULT");
    const char *self = getenv("OMPI_COMM_WORLD_RANK");
    self = self ? self : getenv("PMI_RANK");
    /* A rank that was started without a launcher has no number in its environment. */
    bool command = argc > 1 && strstr(argv[0], "bbview") == argv[0] + strlen(argv[0]) - 6;
    self = command ? argv[1] : self ? self : "0";
    size_t length = text ? strcspn(text, ": ") : 0;
    if (!text || length != strlen(self) || strncmp(text, self, length) != 0)
        return;
    sscanf(text + length, ":%63s", plan.what);
    char *rest;
    plan.target = strtol(text + strcspn(text, " "), &rest, 10);
    sscanf(rest, "%15s", plan.how);
    plan.witness = strchr(rest + 1, ' ') + 1;
    plan.after = getenv("BBVIEW_TEST_FAULT_AFTER");
}

/* These make their system calls directly, since libc's are the ones that fail. */
static bool plan_in_force(void)
{
    struct stat status;
    const char *after = plan.after;
    if (after && !syscall(SYS_newfstatat, AT_FDCWD, after, &status, 0) && status.st_size)
        plan.after = NULL;
    return plan.target && !plan.after;
}

static void bear_witness(const char *what, int fd)
{
    char link[32];
    char path[PATH_MAX] = "";
    char line[sizeof path + sizeof plan.what];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 1);
    long witness = syscall(SYS_openat, AT_FDCWD, plan.witness, O_CREAT | O_WRONLY | O_APPEND, 0600);
    syscall(SYS_write, witness, line, snprintf(line, sizeof line, "%s %s\n", what, path));
    syscall(SYS_close, witness);
}

/* Counts one event, and says whether it is to fail. */
static bool plan_strikes(const char *what, int fd)
{
    long number = ++plan.count;
    bool notes = !strcmp(plan.how, "notes");
    if (number == plan.target || (notes && number > plan.target))
        bear_witness(what, fd);
    if (number == plan.target && !strcmp(plan.how, "kills"))
        raise(SIGKILL);
    if (number == plan.target && !strcmp(plan.how, "stops"))
        raise(SIGSTOP);
    return strcmp(plan.how, "always") ? number == plan.target && !strcmp(plan.how, "once")
                                      : number >= plan.target;
}

#endif
