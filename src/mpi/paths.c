/* Calls that name a file rather than hold it: MPI_File_delete and the process's own POSIX calls. */
#include "base/system.h"
#include "mpi/destination.h"
#include "mpi/entry.h"
#include "mpi/file.h"
#include "recovery/marker.h"

#include <fcntl.h>
#include <sys/stat.h>

static int await_other_nodes(int directory, const char *path)
{
    char anchored[PATH_MAX];
    if (directory != AT_FDCWD && path[0] != '/') {
        if (snprintf(anchored, sizeof anchored, "/proc/self/fd/%d/%s", directory, path) >= PATH_MAX)
            return 0;
        path = anchored;
    }
    return bbv_marker_await(NULL, path, -1, false);
}

static int settle_path(int directory, const char *path, enum bbv_intent intent, bool everywhere)
{
    struct stat status;
    if (!path || !*path ||
        fstatat(directory, path, &status, intent == BBV_UNLINKS ? AT_SYMLINK_NOFOLLOW : 0))
        return 0;
    /* Recovery finds files by their paths, so none stays pending under a directory that moves. */
    if (S_ISDIR(status.st_mode) && intent == BBV_MOVES)
        return bbv_await_lingering(false);
    if (!S_ISREG(status.st_mode))
        return 0;
    struct bbv_identity identity = {status.st_dev, status.st_ino};
    bool doomed = intent == BBV_DESTROYS || (intent == BBV_UNLINKS && status.st_nlink == 1);
    int settled = bbv_areas_settle(identity, doomed);
    if (settled > 0)
        bbv_files_note_posix(identity);
    if (settled < 0 || !everywhere)
        return settled < 0 ? settled : 0;
    int error = await_other_nodes(directory, path);
    return doomed ? 0 : error;
}

bool bbv_settle_path(int directory, const char *path, enum bbv_intent intent)
{
    if (bbv_inside)
        return true;
    bbv_inside = true;
    int saved = errno;
    bool closed_files = bbv_watches_closed_files();
    int error = closed_files || bbv_any_file_pending()
                    ? settle_path(directory, path, intent, closed_files)
                    : 0;
    errno = !error ? saved : error == -ENOSPC || error == -EDQUOT ? -error : EIO;
    bbv_inside = false;
    return !error;
}

/* Another process of this node may have closed the file, so its staging area is looked at too. */
static int settle_for_mpi(const char *path, enum bbv_intent intent)
{
    struct bbv_area *area;
    struct bbv_settings settings = bbv_process_settings(false);
    bbv_area_get(settings.dir, false, &area);
    return settle_path(AT_FDCWD, path, intent, intent != BBV_UNLINKS || bbv_watches_closed_files());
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

bool bbv_settle_descriptor(int fd)
{
    char link[BBV_LINK_BYTES];
    bbv_link_of(fd, link);
    return bbv_settle_path(AT_FDCWD, link, BBV_USES);
}

int bbv_settle_sighting(int directory, const char *path, const struct bbv_sighting *seen)
{
    return !S_ISREG(seen->mode) ? 0 : bbv_settle_path(directory, path, BBV_USES) ? 1 : -1;
}
