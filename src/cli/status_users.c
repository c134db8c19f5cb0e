/* Every user's staging area. Looking into one maps and locks its files, and their owner may have
 * put anything there, so it is done by a child that has become the owner. */
#include "cli/cli.h"
#include "cli/status.h"

#include <glob.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_SECONDS 10
#define MOST_BYTES (64 * BBV_MIB)
#define NO_GROUP 65534

static _Noreturn void list_as(uid_t uid, const struct passwd *user, const char *dir, int output)
{
    gid_t gid = user ? user->pw_gid : NO_GROUP;
    if (uid != geteuid() && ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) ||
                             setresgid(gid, gid, gid) || setresuid(uid, uid, uid)))
        _exit(CLI_FAILED);
    cli_settings.dir = dir;
    _exit(dup2(output, STDOUT_FILENO) < 0 || !cli_json_print(cli_status_area()) || fflush(stdout));
}

/* The owner can stop the child, or hold a lock that it waits for. */
static json_t *ask_child(uid_t uid, const struct passwd *user, const char *dir)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        return NULL;
    pid_t child = fork();
    if (!child)
        list_as(uid, user, dir, ends[1]);
    close(ends[1]);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    char *text = calloc(MOST_BYTES + 1, 1);
    bool answered = text &&
                    !setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) &&
                    recv(ends[0], text, MOST_BYTES, MSG_WAITALL) > 0;
    json_t *area = answered ? cli_json_load(text, NULL) : NULL;
    free(text);
    close(ends[0]);
    if (child > 0 && !kill(child, SIGKILL))
        waitpid(child, NULL, 0);
    return area;
}

static void add_area(json_t *areas, char *path)
{
    struct stat status;
    char *name = strrchr(path, '/');
    if (lstat(path, &status) || !S_ISDIR(status.st_mode) ||
        strtoul(strchr(name, '-') + 1, NULL, 10) != status.st_uid ||
        (geteuid() && geteuid() != status.st_uid))
        return;
    json_t *dir = cli_json_string(path);
    *name = '\0';
    const struct passwd *user = getpwuid(status.st_uid);
    json_t *owner = user ? cli_json_string(user->pw_name) : json_sprintf("%u", status.st_uid);
    json_t *area = ask_child(status.st_uid, user, *path ? path : "/");
    if (!json_is_object(area))
        area = json_pack("{s:b, s:s, s:[], s:i}", "exists", true, "error",
                         "listing it as its owner failed or took too long", "files", "bytes", 0);
    json_object_set_new(area, "dir", dir);
    json_object_set_new(area, "user", owner);
    json_array_append_new(areas, area);
}

json_t *cli_status_areas(void)
{
    char pattern[2 * PATH_MAX + 32];
    char *end = pattern;
    const char *dir = cli_settings.every_dir ? cli_settings.every_dir : cli_settings.dir;
    for (size_t i = 0; dir[i] && i < PATH_MAX; i++) {
        if (!cli_settings.every_dir && strchr("*?[\\", dir[i]))
            *end++ = '\\';
        *end++ = dir[i];
    }
    stpcpy(end, "/bbview-[0-9]*");
    json_t *areas = json_array();
    glob_t found = {0};
    int failed = glob(pattern, 0, NULL, &found);
    for (size_t i = 0; !failed && i < found.gl_pathc; i++)
        add_area(areas, found.gl_pathv[i]);
    globfree(&found);
    return areas;
}
