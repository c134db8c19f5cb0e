/* The parts of MPI-IO that the model test does not reach. */
#include "cases.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT 1000

static int raised;

static void note_error(MPI_File *file, int *code, ...)
{
    (void)file;
    EQUAL(raised, MPI_SUCCESS);
    raised = error_class(*code);
}

/* The class that the last call gave the handler. MPICH 5 does not return it as well. */
static int take_raised(void)
{
    int class = raised;
    raised = MPI_SUCCESS;
    return class;
}

static void bad_arguments(void)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_INFO_NULL,
                             &file);
    EQUAL(error_class(code), MPI_ERR_AMODE);
    file = open_new();
    MPI_Datatype uncommitted;
    MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
    int values[4] = {rank};
    EQUAL(error_class(MPI_File_write_at(file, 0, values, 1, uncommitted, IGNORE)), MPI_ERR_TYPE);
    EQUAL(error_class(MPI_File_write_at_all(file, 0, values, 1, uncommitted, IGNORE)),
          MPI_ERR_TYPE);
#ifdef OPEN_MPI
    CHECK(MPI_File_set_view(file, 0, MPI_INT, MPI_DATATYPE_NULL, "native", MPI_INFO_NULL));
#else
    CHECK(MPI_File_set_view(file, -5, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
#endif

    MPI_Errhandler handler;
    MPI_File_create_errhandler(note_error, &handler);
    OK(MPI_File_set_errhandler(file, handler));
    MPI_Errhandler_free(&handler);
    MPI_File_write_at(file, 0, values, 1, MPI_DATATYPE_NULL, IGNORE);
    EQUAL(take_raised(), MPI_ERR_TYPE);
    /* One rank's mistake strands nobody, and the others' data is written. */
    MPI_File_write_at_all(file, 4L * rank, values, rank ? 1 : -1, MPI_INT, IGNORE);
    EQUAL(take_raised(), rank ? MPI_SUCCESS : MPI_ERR_COUNT);
    OK(MPI_File_write_at_all(file, 0, values, !rank, MPI_INT, IGNORE));
    EQUAL(counters_of(file).bytes_staged, rank ? 0 : 4);
    OK(MPI_File_close(&file));
    MPI_Type_free(&uncommitted);
    check_sequence(path, 0, ranks);
}

static void amodes(void)
{
    MPI_File file =
        open_on(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY);
    OK(write_dealt(file, 0, COUNT, 5));
    OK(MPI_File_sync(file));
    OK(write_dealt(file, 7, COUNT, 4));
    EQUAL(counters_of(file).bytes_staged, 8 * COUNT);

    MPI_File appender = open_on(MPI_COMM_WORLD, path, MPI_MODE_WRONLY | MPI_MODE_APPEND);
    MPI_Offset position;
    OK(MPI_File_get_position(appender, &position));
    EQUAL(position, 4 * COUNT * ranks);
    OK(MPI_File_write_ordered(appender, &(int){7 + COUNT * ranks + rank}, 1, MPI_INT, IGNORE));
    EQUAL(counters_of(appender).bytes_staged, 4);
    OK(MPI_File_close(&appender));
    OK(MPI_File_close(&file));
    check_sequence(path, 7, (COUNT + 1) * ranks);

    barrier();
    file = open_on(MPI_COMM_WORLD, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    OK(write_dealt(file, 0, COUNT, 5));
    OK(MPI_File_sync(file));
    OK(write_dealt(file, 0, COUNT, 5));
    OK(MPI_File_close(&file));
    barrier();
    CHECK(access(path, F_OK));
}

/* Open MPI gives both handles one shared pointer. */
static void shared_pointer_beside_another_handle(void)
{
    MPI_File file = open_new();
    MPI_File other = open_new();
    for (int round = 0; round < 3; round++) {
        OK(MPI_File_write_ordered(file, &(int){round * ranks + rank}, 1, MPI_INT, IGNORE));
        MPI_Offset position;
        if (round < 2) {
            int at = (3 + round) * ranks + rank;
            OK(MPI_File_write_at_all(other, 4L * at, &at, 1, MPI_INT, IGNORE));
            EQUAL(counters_of(other).bytes_staged, 4 * (round + 1));
            OK(round ? MPI_File_close(&other) : MPI_File_sync(other));
        }
        barrier();
        OK(MPI_File_get_position_shared(file, &position));
        EQUAL(position, 4 * (round + 1) * ranks);
        barrier();
    }
    OK(MPI_File_close(&file));
    check_sequence(path, 0, 5 * ranks);
}

static void sequential(void)
{
    MPI_File file =
        open_on(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native",
                         MPI_INFO_NULL));
    OK(MPI_File_write_ordered(file, &(int){ranks + rank}, 1, MPI_INT, IGNORE));
    EQUAL(counters_of(file).bytes_passed, 8);
    OK(MPI_File_close(&file));
    barrier();
    check_sequence(path, 0, 2 * ranks);
}

static void absolute_addresses_and_handles(void)
{
    static int first;
    int second = 2 * rank + 1;
    first = 2 * rank;
    MPI_Aint addresses[2];
    MPI_Get_address(&first, &addresses[0]);
    MPI_Get_address(&second, &addresses[1]);
    MPI_Datatype both;
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_File file = MPI_File_f2c(MPI_File_c2f(open_new()));
    OK(MPI_File_write_at_all(file, 8L * rank, MPI_BOTTOM, 1, both, IGNORE));
    MPI_Type_free(&both);
    EQUAL(counters_of(file).bytes_staged, 8);
    OK(MPI_File_close(&file));
    check_sequence(path, 0, 2 * ranks);
}

static void hints(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "direct_io", " Enable");
    MPI_Info_set(info, "striping_unit", "65536");
    MPI_Info_set(info, "bbview_mode", rank ? "burst" : "safe");
    for (int round = 0; round < 2; round++) {
        MPI_File file;
        OK(MPI_File_open(MPI_COMM_WORLD, path, NEW, info, &file));
        MPI_Info_free(&info);
        OK(MPI_File_get_info(file, &info));
        const char *expected[][2] = {
            {"direct_io", "true"}, {"bbview_mode", "safe"}, {"bbview_buffer_size", "16777216"}};
        for (int i = 0; i < 3; i++) {
            char value[64] = "";
            MPI_Info_get(info, expected[i][0], sizeof value - 1, value, &(int){0});
            CHECK(!strcmp(value, expected[i][1]));
        }
        OK(write_dealt(file, round, COUNT, 5));
        EQUAL(counters_of(file).bytes_direct, 4 * COUNT);
        OK(MPI_File_close(&file));
        check_sequence(path, round, COUNT * ranks);
        barrier();
    }
    MPI_Info_free(&info);
}

static void direct_io_follows_the_layout(void)
{
    const int large = 128 << 10; /* ints */
    const int runs[][2] = {{large, true}, {large / 2, false}, {large + 1, false}};
    MPI_File file = open_new();
    for (int i = 0; i < 3; i++) {
        int64_t before = counters_of(file).bytes_direct;
        OK(write_dealt(file, i, 2 * runs[i][0], runs[i][0]));
        EQUAL(counters_of(file).bytes_direct - before, runs[i][1] ? 8 * large : 0);
        if (!i)
            check_sequence(path, 0, 2 * large * ranks);
        barrier();
    }
    OK(MPI_File_close(&file));
    check_sequence(path, 2, 2 * (large + 1) * ranks);
}

/* To the processor, device memory is a mapping that cannot be read. */
static void unreadable_buffer(void)
{
    void *device = mmap(NULL, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_File file = open_on(MPI_COMM_SELF, path, NEW);
    for (int i = 0; i < 20; i++)
        OK(MPI_File_write_at(file, 4L * i, &i, 1, MPI_INT, IGNORE));
    MPI_File_write_at(file, 0, device, 64, MPI_BYTE, IGNORE);
    EQUAL(counters_of(file).bytes_staged, 80);
    OK(MPI_File_close(&file));
    check_sequence(path, 0, 20);
}

static void posix_calls(void)
{
    MPI_File file = open_new();
    char moved[PATH_MAX];
    snprintf(moved, sizeof moved, "%s.moved", path);
    struct stat status;
    for (int round = 1; round <= 3; round++) {
        OK(write_dealt(file, round, round * COUNT, 5));
        if (rank == ranks - 1 && round == 1) {
            OK(stat(path, &status));
            EQUAL(status.st_size, 4 * COUNT * ranks);
        } else if (rank == ranks - 1 && round == 2) {
            OK(truncate(path, 40));
            check_sequence(path, 2, 10);
        } else if (rank == ranks - 1) {
            OK(rename(path, moved));
        }
        barrier();
    }
    OK(write_dealt(file, 9, 3 * COUNT, 5));
    OK(MPI_File_sync(file));
    EQUAL(counters_of(file).bytes_staged, 4 * 9 * COUNT);
    OK(MPI_File_close(&file));
    check_sequence(moved, 9, 3 * COUNT * ranks);
    EQUAL(waitpid(-1, NULL, WNOHANG), -1);
}

static void recall_while_asleep(void)
{
    MPI_File file = open_new();
    OK(write_dealt(file, 0, COUNT, 1));
    CHECK(counters_of(file).bytes_pending > 0);
    barrier();
    if (rank == ranks - 1) {
        OK(MPI_File_read_at(file, 0, &(int){0}, 1, MPI_INT, IGNORE));
        EQUAL(counters_of(file).flushes, 1);
        check_sequence(path, 0, COUNT * ranks);
        close(creat("recalled", 0600));
    }
    while (access("recalled", F_OK))
        pause_for(10);
    OK(MPI_File_close(&file));
}

/* Under the usual limit of 1,024 descriptors, a program can open as many files as without us. */
static void open_many_files(bool limit_is_hard)
{
    enum {
        FILES = 400
    };
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, limit_is_hard ? 1024 : limit.rlim_max});
    static MPI_File files[FILES];
    char name[PATH_MAX];
    for (int i = 0; i < 2 * FILES; i++) {
        snprintf(name, sizeof name, "%s.%d", path, i % FILES);
        if (i < FILES) {
            files[i] = open_on(MPI_COMM_WORLD, name, NEW);
            OK(MPI_File_write_at_all(files[i], 4L * rank, &(int){i + rank}, 1, MPI_INT, IGNORE));
            CHECK(counters_of(files[i]).bytes_staged == 4 || (limit_is_hard && i > 10));
        } else {
            OK(MPI_File_close(&files[i - FILES]));
            check_sequence(name, i - FILES, ranks);
        }
    }
}

static void many_files(void)
{
    open_many_files(false);
}

static void many_files_under_a_hard_limit(void)
{
    open_many_files(true);
}

enum {
    THREADS = 3,
    ROUNDS = 50
};
static MPI_File common, own[THREADS];

static void *write_from_thread(void *argument)
{
    int thread = (int)((MPI_File *)argument - own);
    for (int round = 0; round < ROUNDS; round++) {
        int value = (round * THREADS + thread) * ranks + rank;
        int found = -1;
        OK(MPI_File_write_at(common, 4L * value, &value, 1, MPI_INT, IGNORE));
        if (round % 7 == 0) {
            OK(MPI_File_read_at(common, 4L * value, &found, 1, MPI_INT, IGNORE));
            EQUAL(found, value);
        }
    }
#ifdef OPEN_MPI
    /* ROMIO holds one lock across collective calls, so with it these would deadlock natively. */
    if (!getenv("OMPI_MCA_io")) {
        OK(write_dealt(own[thread], thread, COUNT, 5));
        OK(MPI_File_sync(own[thread]));
    }
#endif
    return NULL;
}

static void threads(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    EQUAL(provided, MPI_THREAD_MULTIPLE);
    rank = world_rank();
    ranks = world_size();
    common = open_new();
    char names[THREADS][PATH_MAX];
    pthread_t workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        snprintf(names[i], PATH_MAX, "%s.%d", path, i);
        own[i] = open_on(MPI_COMM_WORLD, names[i], NEW);
        OK(write_dealt(own[i], i, COUNT, 2));
        CHECK(counters_of(own[i]).bytes_staged);
    }
    for (int i = 0; i < THREADS; i++)
        OK(pthread_create(&workers[i], NULL, write_from_thread, &own[i]));
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        OK(MPI_File_close(&own[i]));
        check_sequence(names[i], i, COUNT * ranks);
    }
    OK(MPI_File_close(&common));
    check_sequence(path, 0, ROUNDS * THREADS * ranks);
    OK(MPI_Finalize());
}

static void sessions(void)
{
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#ifndef OPEN_MPI
    /* MPICH opens no file in a session alone. */
    MPI_Init(NULL, NULL);
#endif
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, "cases", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    MPI_File file = open_on(comm, path, NEW);
    OK(write_dealt(file, 0, COUNT, 5));
    EQUAL(counters_of(file).bytes_staged, 4 * COUNT);
    OK(MPI_File_close(&file));
    check_sequence(path, 0, COUNT * ranks);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    OK(MPI_Session_finalize(&session));
#ifndef OPEN_MPI
    OK(MPI_Finalize());
#endif
#else
    puts("no sessions in this MPI");
#endif
}

static int close_at_finalize(MPI_Comm comm, int keyval, void *file, void *extra)
{
    (void)comm, (void)keyval, (void)extra;
    OK(write_dealt(*(MPI_File *)file, 3, COUNT, 5));
    EQUAL(counters_of(*(MPI_File *)file).bytes_staged, 4 * COUNT);
    return MPI_File_close(file);
}

static void closed_inside_finalize(void)
{
    MPI_Init(NULL, NULL);
    rank = world_rank();
    ranks = world_size();
    MPI_File file = open_new();
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_at_finalize, &keyval, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, &file);
    OK(MPI_Finalize());
    check_sequence(path, 3, COUNT * ranks);
}

/* Needs BBVIEW_CONSISTENCY=mpi to stage across nodes. */
static void sync_barrier_sync(void)
{
    MPI_File file = open_new();
    for (int round = 0; round < 3; round++) {
        int place = (rank + round) % ranks;
        int found = -1;
        OK(MPI_File_write_at(file, 4L * place, &(int){round + place}, 1, MPI_INT, IGNORE));
        for (int half = 0; half < 2; half++) {
            OK(MPI_File_sync(file));
            barrier();
            OK(MPI_File_sync(file));
            if (!half)
                OK(MPI_File_read_at(file, 4L * rank, &found, 1, MPI_INT, IGNORE));
        }
        EQUAL(found, round + rank);
    }
    EQUAL(counters_of(file).bytes_staged, 12);
    OK(MPI_File_close(&file));
    check_sequence(path, 2, ranks);
}

CASES = {CASE(bad_arguments),
         CASE(amodes),
         CASE(sequential),
         CASE(shared_pointer_beside_another_handle),
         CASE(absolute_addresses_and_handles),
         CASE(hints),
         CASE(direct_io_follows_the_layout),
         CASE(unreadable_buffer),
         CASE(posix_calls),
         CASE(recall_while_asleep),
         CASE(many_files),
         CASE(many_files_under_a_hard_limit),
         CASE(sync_barrier_sync),
         {"threads", threads, true},
         {"sessions", sessions, true},
         {"closed_inside_finalize", closed_inside_finalize, true}};
