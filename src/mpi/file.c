#include "mpi/file.h"

#include <fcntl.h>

#define BUCKETS 1021

struct bbv_calls bbv_next, bbv_pmpi;
_Thread_local bool bbv_inside;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bbv_file *buckets[BUCKETS];
static _Atomic size_t open_count;
static bool ever_opened;

/* Counts the open files by a hash of their inodes, for callers that can take no lock. */
static _Atomic int inodes[BUCKETS * 8];

static _Atomic int *count_of(struct bbv_identity identity)
{
    return &inodes[identity.inode % BBV_COUNT(inodes)];
}

bool bbv_file_may_be_open(struct bbv_identity identity)
{
    return atomic_load_explicit(count_of(identity), memory_order_relaxed);
}

static struct bbv_file **place_of(MPI_File handle)
{
    struct bbv_file **place = &buckets[(uintptr_t)handle % BUCKETS];
    while (*place && (*place)->handle != handle)
        place = &(*place)->next;
    return place;
}

struct bbv_visit bbv_enter(MPI_File handle)
{
    if (bbv_inside)
        return (struct bbv_visit){.mpi = &bbv_pmpi, .nested = true};
    bbv_inside = true;
    pthread_mutex_lock(&mutex);
    struct bbv_file *file = *place_of(handle);
    pthread_mutex_unlock(&mutex);
    return (struct bbv_visit){file, &bbv_next, false, file && file->agreed.reports ? bbv_now() : 0};
}

int bbv_leave(const struct bbv_visit *visit, int result)
{
    struct bbv_file *file = visit->file;
    if (file && file->agreed.reports)
        __atomic_fetch_add(&file->own.tally.blocked, bbv_now() - visit->began, __ATOMIC_RELAXED);
    bbv_inside = visit->nested;
    if (!result && file && file->team.broken)
        result = -EIO;
    if (result >= 0)
        return result;
    if (file)
        PMPI_File_call_errhandler(file->handle, bbv_error_class(result));
    return bbv_error_class(result);
}

MPI_Errhandler bbv_file_hush(const struct bbv_file *file)
{
    MPI_Errhandler handler;
    PMPI_File_get_errhandler(file->handle, &handler);
    PMPI_File_set_errhandler(file->handle, MPI_ERRORS_RETURN);
    return handler;
}

void bbv_file_unhush(const struct bbv_file *file, MPI_Errhandler handler)
{
    PMPI_File_set_errhandler(file->handle, handler);
    PMPI_Errhandler_free(&handler);
}

int bbv_check_type(const struct bbv_file *file, enum bbv_direction direction, MPI_Datatype type)
{
    char nothing = 0;
    MPI_Status status;
    return direction == BBV_WRITE
               ? bbv_pmpi.File_write_at(file->handle, 0, &nothing, 0, type, &status)
               : bbv_pmpi.File_read_at(file->handle, 0, &nothing, 0, type, &status);
}

/* Steps through the open files under the mutex; start with NULL. */
static struct bbv_file *next_file(const struct bbv_file *file)
{
    if (file && file->next)
        return file->next;
    for (size_t i = file ? (uintptr_t)file->handle % BUCKETS + 1 : 0; open_count && i < BUCKETS;
         i++)
        if (buckets[i])
            return buckets[i];
    return NULL;
}

/* The next open file on the same destination, which may be that file itself. */
static struct bbv_file *next_twin(const struct bbv_file *file, struct bbv_file *twin)
{
    while ((twin = next_file(twin)) && !bbv_same_file(twin->own.identity, file->own.identity))
        continue;
    return twin;
}

static void count_twins(struct bbv_file *file, int change)
{
    for (struct bbv_file *twin = NULL;
         *count_of(file->own.identity) && (twin = next_twin(file, twin));) {
        twin->own.twins += change;
        file->own.twins += change;
    }
}

void bbv_file_register(struct bbv_file *file)
{
    pthread_mutex_lock(&mutex);
    count_twins(file, 1);
    ++*count_of(file->own.identity);
    *place_of(file->handle) = file;
    open_count++;
    ever_opened = true;
    pthread_mutex_unlock(&mutex);
    bbv_watching += file->agreed.managed;
}

void bbv_file_unregister(struct bbv_file *file)
{
    bbv_watching -= file->agreed.managed;
    pthread_mutex_lock(&mutex);
    *place_of(file->handle) = file->next;
    open_count--;
    --*count_of(file->own.identity);
    count_twins(file, -1);
    pthread_mutex_unlock(&mutex);
}

bool bbv_file_owns(const struct bbv_file *file, int fd)
{
    bool owns = fd == file->own.mpi_fd || fd == file->own.kept.fd;
    pthread_mutex_lock(&mutex);
    for (struct bbv_file *twin = NULL; !owns && (twin = next_twin(file, twin));)
        owns = fd == twin->own.mpi_fd || fd == twin->own.kept.fd;
    pthread_mutex_unlock(&mutex);
    return owns;
}

int bbv_file_fd(struct bbv_file *file)
{
    struct bbv_own *own = &file->own;
    struct bbv_identity identity;
    int fd = bbv_kept_fd(&own->kept);
    if (fd >= 0)
        return fd;
    if (bbv_identify(own->mpi_fd, &identity) || !bbv_same_file(identity, own->identity))
        return bbv_kept_reopen(&own->kept, AT_FDCWD, own->path,
                               bbv_file_writes(file) ? O_WRONLY : O_RDONLY);
    /* A file that got no descriptor of its own passes through, and only borrows MPI's. */
    if (own->kept.fd < 0)
        return own->mpi_fd;
    fd = fcntl(own->mpi_fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return bbv_errno();
    own->kept.fd = fd;
    return fd;
}

struct bbv_file *bbv_file_after(int64_t after)
{
    struct bbv_file *found = NULL;
    pthread_mutex_lock(&mutex);
    for (struct bbv_file *file = NULL; (file = next_file(file));)
        if (file->agreed.id > after && (!found || file->agreed.id < found->agreed.id))
            found = file;
    pthread_mutex_unlock(&mutex);
    return found;
}

bool bbv_any_file_opened(void)
{
    return ever_opened;
}

size_t bbv_open_files(void)
{
    return open_count;
}

void bbv_file_note_flush(struct bbv_file *file, struct bbv_span span, enum bbv_cause cause,
                         bool flushed)
{
    pthread_mutex_lock(&file->own.mutex);
    bbv_policy_flush(&file->own.policy, span);
    file->own.tally.causes[cause] += flushed;
    pthread_mutex_unlock(&file->own.mutex);
}

void bbv_file_note_posix(struct bbv_file *file)
{
    int64_t flushes =
        file->agreed.managed ? bbv_ledger_signals(file->own.ledger)->posix_flushes : 0;
    if (flushes == file->own.posix_flushes)
        return;
    bbv_policy_flush(&file->own.policy, BBV_EVERYTHING);
    file->own.tally.causes[BBV_BY_POSIX] += flushes - file->own.posix_flushes;
    file->own.posix_flushes = flushes;
}
