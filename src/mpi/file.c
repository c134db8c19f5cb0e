#include "mpi/file.h"

#define BUCKETS 1021

struct bbv_calls bbv_next, bbv_pmpi;
_Thread_local bool bbv_inside;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bbv_file *buckets[BUCKETS];
static size_t open_count;
static bool ever_opened;

static const struct {
    int error, class;
} CLASSES[] = {{ENOSPC, MPI_ERR_NO_SPACE}, {EDQUOT, MPI_ERR_QUOTA},    {EACCES, MPI_ERR_ACCESS},
               {EPERM, MPI_ERR_ACCESS},    {EROFS, MPI_ERR_READ_ONLY}, {ENOMEM, MPI_ERR_NO_MEM}};

int bbv_error_class(int error)
{
    for (size_t i = 0; i < BBV_COUNT(CLASSES); i++)
        if (CLASSES[i].error == -error)
            return CLASSES[i].class;
    return error ? MPI_ERR_IO : MPI_SUCCESS;
}

int bbv_error_of_code(int code)
{
    int class = MPI_SUCCESS;
    if (code <= 0)
        return code;
    PMPI_Error_class(code, &class);
    for (size_t i = 0; i < BBV_COUNT(CLASSES); i++)
        if (CLASSES[i].class == class)
            return -CLASSES[i].error;
    return -EIO;
}

static struct bbv_file **link_to(MPI_File handle)
{
    struct bbv_file **link = &buckets[(uintptr_t)handle % BUCKETS];
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

struct bbv_visit bbv_enter(MPI_File handle)
{
    if (bbv_inside)
        return (struct bbv_visit){.mpi = &bbv_pmpi, .nested = true};
    bbv_inside = true;
    pthread_mutex_lock(&mutex);
    struct bbv_file *file = *link_to(handle);
    pthread_mutex_unlock(&mutex);
    return (struct bbv_visit){file, &bbv_next, false, file && file->reports ? bbv_now() : 0};
}

int bbv_leave(const struct bbv_visit *visit, int result)
{
    struct bbv_file *file = visit->file;
    if (file && file->reports)
        __atomic_fetch_add(&file->tally.blocked, bbv_now() - visit->began, __ATOMIC_RELAXED);
    bbv_inside = visit->nested;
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

static bool is_on(const struct bbv_file *file, struct bbv_identity identity)
{
    return file->identity.inode == identity.inode && file->identity.device == identity.device;
}

static void count_twins(struct bbv_file *file, int change)
{
    for (struct bbv_file *other = NULL; (other = next_file(other));)
        if (is_on(other, file->identity)) {
            other->twins += change;
            file->twins += change;
        }
}

void bbv_file_register(struct bbv_file *file)
{
    pthread_mutex_lock(&mutex);
    count_twins(file, 1);
    *link_to(file->handle) = file;
    open_count++;
    ever_opened = true;
    pthread_mutex_unlock(&mutex);
    bbv_watching += file->managed;
}

void bbv_file_unregister(struct bbv_file *file)
{
    bbv_watching -= file->managed;
    pthread_mutex_lock(&mutex);
    *link_to(file->handle) = file->next;
    open_count--;
    count_twins(file, -1);
    pthread_mutex_unlock(&mutex);
}

struct bbv_file *bbv_file_after(int64_t after)
{
    struct bbv_file *found = NULL;
    pthread_mutex_lock(&mutex);
    for (struct bbv_file *file = NULL; (file = next_file(file));)
        if (file->id > after && (!found || file->id < found->id))
            found = file;
    pthread_mutex_unlock(&mutex);
    return found;
}

bool bbv_any_file_opened(void)
{
    return ever_opened;
}

bool bbv_any_file_pending(void)
{
    bool pending = false;
    pthread_mutex_lock(&mutex);
    for (struct bbv_file *file = NULL; !pending && (file = next_file(file));)
        pending = file->managed &&
                  (file->ledger.file->mark > BBV_MARK_IDLE || file->ledger.live->elsewhere.count);
    pthread_mutex_unlock(&mutex);
    return pending;
}

void bbv_file_note_flush(struct bbv_file *file, struct bbv_span span, enum bbv_cause cause,
                         bool flushed)
{
    pthread_mutex_lock(&file->mutex);
    bbv_policy_flush(&file->policy, span);
    file->tally.causes[cause] += flushed;
    pthread_mutex_unlock(&file->mutex);
}

void bbv_files_note_posix(struct bbv_identity identity)
{
    pthread_mutex_lock(&mutex);
    for (struct bbv_file *file = NULL; (file = next_file(file));)
        /* A handle that another thread is using goes uncounted, rather than hold everyone up. */
        if (is_on(file, identity) && !pthread_mutex_trylock(&file->mutex)) {
            bbv_file_note_flush(file, BBV_EVERYTHING, BBV_BY_POSIX, true);
            pthread_mutex_unlock(&file->mutex);
        }
    pthread_mutex_unlock(&mutex);
}
