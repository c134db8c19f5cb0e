/* Calls that name a file rather than hold it: MPI_File_delete and the process's own POSIX calls. */
#include "base/filesystem.h"
#include "base/handlers.h"
#include "mpi/destination.h"
#include "mpi/file.h"
#include "mpi/lingering.h"
#include "mpi/tokens.h"
#include "recovery/attributes.h"
#include "recovery/strangers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Setting a marker changes a file's ctime, unless its last change was in the same tick. So a file
 * that is found unmarked twice, a tick apart, stays so for as long as its ctime does. A place holds
 * a hash and, below it, when that was first seen. */
#define PLACES 4096
#define TIME_BITS UINT64_C(0xfffff)
#define UNMARKED TIME_BITS
#define TICK (16 * BBV_MILLISECOND)

static _Atomic uint64_t sightings[PLACES];

static uint64_t hash_of(const struct bbv_glance *seen)
{
    return XXH3_64bits(
        (const uint64_t[]){seen->identity.device, seen->identity.inode, (uint64_t)seen->changed_at},
        3 * sizeof(uint64_t));
}

static void note_unmarked(const struct bbv_glance *seen, int64_t looked_at)
{
    uint64_t hash = hash_of(seen);
    uint64_t known = sightings[hash % PLACES];
    uint64_t now = (uint64_t)(looked_at / TICK) % UNMARKED;
    uint64_t ticks = 2 + (seen->changed_at % BBV_SECOND ? 0 : BBV_SECOND / TICK);
    if ((known | TIME_BITS) != (hash | TIME_BITS))
        sightings[hash % PLACES] = (hash & ~TIME_BITS) | now;
    else if (now > (known & TIME_BITS) + ticks && bbv_attributes_on_file(seen->identity.device))
        sightings[hash % PLACES] = hash | UNMARKED;
}

/* Whether a file may have data staged. This is all that the calls on other files pay for. */
static bool concerns_us(const struct bbv_glance *seen)
{
    if (!S_ISREG(seen->mode))
        return false;
    if (bbv_file_may_be_open(seen->identity) || bbv_token_in_the_way(seen))
        return true;
    bool recent = bbv_is_recent(seen);
    if (!(bbv_process.closed_files ? recent || seen->owner == bbv_process.user
                                   : recent && bbv_process.has_peers) ||
        seen->identity.device == bbv_process.pseudo_devices[0] ||
        seen->identity.device == bbv_process.pseudo_devices[1])
        return false;
    uint64_t hash = hash_of(seen);
    return atomic_load_explicit(&sightings[hash % PLACES], memory_order_relaxed) !=
           (hash | UNMARKED);
}

/* Takes a descriptor that was opened with O_PATH. Returns 1 if the file may have changed. */
static int settle(int fd, const struct bbv_glance *seen, enum bbv_purpose purpose)
{
    if (fd < 0)
        return 0;
    int64_t began = bbv_now();
    int64_t own = 0;
    int result = bbv_areas_visit(fd, purpose, &own);
    /* Whoever holds the file on this node has dealt with the other nodes. */
    int marked = result < 0 || own ? 0 : bbv_strangers_present(fd, 0, 0);
    char path[PATH_MAX] = "";
    if (marked > 0 && !bbv_path_of(fd, path))
        marked = bbv_first_error(bbv_strangers_await(fd, path, 0, false), 1);
    if (!result && !own && !marked)
        note_unmarked(seen, began);
    if (!own && (result > 0 || marked > 0))
        bbv_forget_cached(fd, BBV_EVERYTHING);
    close(fd);
    /* Whoever may not read a file's markers cannot be its job. */
    return result < 0                                                     ? result
           : marked < 0 && marked != -EACCES && purpose != BBV_TO_DESTROY ? marked
                                                                          : result || marked;
}

static int settle_path(int directory, const char *path, enum bbv_intent intent, bool always)
{
    struct stat status;
    if (!path || !*path ||
        fstatat(directory, path, &status, intent == BBV_UNLINKS ? AT_SYMLINK_NOFOLLOW : 0))
        return 0;
    /* Recovery finds files by their paths, so none stays pending under a directory that moves. */
    if (S_ISDIR(status.st_mode) && intent == BBV_MOVES)
        return bbv_await_lingering(false);
    struct bbv_glance seen = BBV_GLANCE_OF_STAT(&status);
    if (always ? !S_ISREG(seen.mode) : !concerns_us(&seen))
        return 0;
    bool doomed = intent == BBV_DESTROYS || (intent == BBV_UNLINKS && status.st_nlink == 1);
    return (int)bbv_min(settle(openat(directory, path, O_PATH | O_CLOEXEC), &seen,
                               doomed ? BBV_TO_DESTROY : BBV_TO_CHANGE),
                        0);
}

/* MPI's calls, and the library's that come through a tool, are not the program's. A handler's are,
 * whatever it has interrupted. */
static bool is_the_programs(void)
{
    return !bbv_handlers_held() && (!bbv_inside || bbv_may_be_in_handler());
}

static int step_in(void)
{
    bbv_handlers_hold();
    return errno;
}

static int step_out(int saved, int result)
{
    bbv_handlers_release();
    errno = result >= 0 ? saved : result == -ENOSPC || result == -EDQUOT ? -result : EIO;
    return result < 0 ? -1 : result;
}

bool bbv_settle_path(int directory, const char *path, enum bbv_intent intent)
{
    if (!is_the_programs())
        return true;
    int saved = step_in();
    return !step_out(saved, settle_path(directory, path, intent, false));
}

/* The file may be signed while this waits, and claimed before the token is off. */
static int settle_descriptor(int fd, const struct bbv_glance *seen)
{
    int result = settle(bbv_reopen(fd, O_PATH), seen, BBV_TO_OPEN);
    bool had_token = bbv_token_in_the_way(seen);
    bool may_be_signed = bbv_process.has_peers && seen->owner == bbv_process.user &&
                         bbv_is_recent(seen) && seen->changed_at % BBV_SECOND;
    if (result >= 0 && (had_token || may_be_signed) && (bbv_token_take_off(fd) || had_token))
        result = settle(bbv_reopen(fd, O_PATH), seen, BBV_TO_OPEN);
    return result;
}

bool bbv_settle_descriptor(int fd)
{
    struct bbv_glance seen;
    if (!is_the_programs() || bbv_glance_at(fd, &seen) || !concerns_us(&seen))
        return true;
    int saved = step_in();
    return step_out(saved, settle_descriptor(fd, &seen)) >= 0;
}

int bbv_settle_sighting(int directory, const char *path, const struct bbv_glance *seen)
{
    if (!concerns_us(seen) || !is_the_programs())
        return 0;
    int saved = step_in();
    int fd =
        path && *path ? openat(directory, path, O_PATH | O_CLOEXEC) : bbv_reopen(directory, O_PATH);
    /* The agent may have landed the rest since the call was made. */
    return step_out(saved, bbv_first_error(settle(fd, seen, BBV_TO_LOOK), 1));
}

/* Another process of this node may have closed the file, so its staging area is looked at too. */
static int settle_for_mpi(const char *path, enum bbv_intent intent)
{
    struct bbv_area *area;
    bbv_area_get(bbv_process_settings(false).dir, false, &area);
    return settle_path(AT_FDCWD, path, intent, true);
}

int bbv_delete(const char *name, MPI_Info info)
{
    struct bbv_visit visit = bbv_enter(MPI_FILE_NULL);
    /* Which of the two MPI takes the name for is not known, so neither file's data is given up. */
    const char *bare = name && !visit.nested ? bbv_unprefixed(name) : NULL;
    if (bare)
        settle_for_mpi(bare, BBV_USES);
    if (!visit.nested)
        settle_for_mpi(name, bare ? BBV_USES : BBV_UNLINKS);
    return bbv_leave(&visit, visit.mpi->File_delete(name, info));
}

int bbv_wait(const char *path)
{
    struct bbv_visit visit = bbv_enter(MPI_FILE_NULL);
    return bbv_leave(&visit, path ? settle_for_mpi(path, BBV_USES) : bbv_await_lingering(false));
}
