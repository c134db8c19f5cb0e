/* Programs that treat their process as their own: its hints, its descriptors and its children. */
#include "pieces.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DESCRIPTORS 1024

static void start_mpi(int threads)
{
    int provided;
    MPI_Init_thread(NULL, NULL, threads, &provided);
    EQUAL(provided, threads);
    rank = world_rank();
    ranks = world_size();
}

static MPI_File open_with_hint(const char *name, const char *key, const char *value)
{
    MPI_Info info;
    MPI_File file;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    OK(MPI_File_open(MPI_COMM_WORLD, name, NEW, info, &file));
    MPI_Info_free(&info);
    return file;
}

/* As under a terminal, descriptor 0 can be written to. */
static void replay_under_hints(void)
{
    static const char *const HINTS[][2] = {
        {"romio_no_indep_rw", "true"},    {"romio_cb_write", "disable"},
        {"romio_cb_write", "enable"},     {"romio_ds_write", "enable"},
        {"cb_config_list", "*:*"},        {"cb_nodes", "2"},
        {"cb_buffer_size", "1000003"},    {"striping_unit", "65536"},
        {"collective_buffering", "false"}};
    FILE *terminal = tmpfile();
    CHECK(terminal);
    EQUAL(dup2(fileno(terminal), 0), 0);
    for (int i = 0; i < (variant("first") ? 1 : (int)(sizeof HINTS / sizeof *HINTS)); i++) {
        snprintf(check_context, sizeof check_context, "%s=%s", HINTS[i][0], HINTS[i][1]);
        MPI_File file = open_with_hint(numbered(i), HINTS[i][0], HINTS[i][1]);
        int count = stage_plenty(file, i);
        if (variant("sync")) {
            OK(MPI_File_sync(file));
            stage_plenty(file, i);
        }
        OK(MPI_File_close(&file));
        EQUAL(lseek(0, 0, SEEK_END), 0);
        if (rank == i % ranks)
            check_sequence(numbered(i), i, count);
    }
    fclose(terminal);
}

static void write_under_a_group_lock(void)
{
    MPI_File file = open_with_hint(path, "cray_cb_write_lock_mode", "1");
    OK(write_piece(file, 0, 0));
    OK(MPI_File_close(&file));
}

static bool old[DESCRIPTORS], own[DESCRIPTORS];

static void note_descriptors(void)
{
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        old[fd] = fcntl(fd, F_GETFD) >= 0;
}

/* Gets rid of every descriptor that is new, and opens a file of its own in their places. */
static void reuse_descriptors(const char *name)
{
    int count = 8;
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        if (old[fd] || own[fd] || fcntl(fd, F_GETFD) < 0)
            continue;
        count++;
        if (variant("dup2")) {
            int source = open(name, O_RDWR | O_CREAT, 0600);
            EQUAL(dup2(source, fd), fd);
            OK(close(source));
            own[fd] = true;
        } else if (variant("close_range")) {
            OK(close_range((unsigned)fd, (unsigned)fd, 0));
        } else {
            close(fd);
        }
    }
    while (count--) {
        int fd = open(name, O_RDWR | O_CREAT, 0600);
        CHECK(fd >= 0 && fd < DESCRIPTORS);
        own[fd] = true;
    }
}

static void check_own_descriptors(const char *name)
{
    struct stat named;
    OK(stat(name, &named));
    EQUAL(named.st_size, 0);
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        struct stat status;
        if (!own[fd])
            continue;
        OK(fstat(fd, &status));
        EQUAL(status.st_ino, named.st_ino);
        OK(close(fd));
    }
}

static void descriptors_are_the_programs(void)
{
    start_mpi(MPI_THREAD_SINGLE);
    char name[32];
    snprintf(name, sizeof name, "own.%d", rank);
    /* MPI opens what it needs for messages when it first sends one. */
    int *words = sequence(0, 2 * ranks);
    MPI_Alltoall(words, 1, MPI_INT, words + ranks, 1, MPI_INT, MPI_COMM_WORLD);
    free(words);

    note_descriptors();
    MPI_File file = open_new();
    if (variant("while_open"))
        note_descriptors();
    for (int piece = 0; piece < 3; piece++) {
        OK(write_piece(file, piece, 0));
        CHECK(counters_of(file).bytes_staged > 0);
        if (!piece && variant("while_open"))
            reuse_descriptors(name);
    }
    OK(MPI_File_close(&file));
    if (!variant("while_open"))
        reuse_descriptors(name);

    file = open_on(MPI_COMM_WORLD, numbered(1), NEW);
    OK(write_piece(file, 0, 1));
    OK(MPI_File_close(&file));
    OK(MPI_Finalize());
    check_own_descriptors(name);
}

static atomic_bool forking = true;
static int written;

static void *keep_writing(void *file)
{
    for (; forking || !written; written++)
        OK(MPI_File_write(*(MPI_File *)file, &written, 1, MPI_INT, IGNORE));
    return NULL;
}

static void *keep_looking(void *nothing)
{
    for (struct stat status; forking;)
        OK(stat(path, &status));
    return nothing;
}

static void fork_beside_threads(void)
{
    start_mpi(MPI_THREAD_MULTIPLE);
    MPI_File file = open_new();
    pthread_t threads[2];
    OK(pthread_create(&threads[0], NULL, keep_writing, &file));
    OK(pthread_create(&threads[1], NULL, keep_looking, NULL));
    for (int round = 0; round < 30; round++) {
        pid_t child = fork();
        if (!child) {
            alarm(10);
            struct stat status;
            int failed = close(dup(open(path, O_RDONLY))) || stat(path, &status);
            _exit(failed || close_range(3, ~0U, 0));
        }
        int status;
        EQUAL(waitpid(child, &status, 0), child);
        EQUAL(status, 0);
    }
    forking = false;
    for (int i = 0; i < 2; i++)
        OK(pthread_join(threads[i], NULL));
    CHECK(counters_of(file).bytes_staged > 0);
    OK(MPI_File_close(&file));
    check_sequence(path, 0, written);
    OK(MPI_Finalize());
}

CASES = {CASE(replay_under_hints),
         CASE(write_under_a_group_lock),
         {"descriptors_are_the_programs", descriptors_are_the_programs, true},
         {"fork_beside_threads", fork_beside_threads, true}};
