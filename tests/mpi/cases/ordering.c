/* A job's other ways to its file: POSIX descriptors, and handles that share no communicator. */
#include "pieces.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum way {
    PLAIN,
    STREAM,
    DUPLICATE,
    BY_LINK,
    WAYS
};

enum moment {
    BEFORE_OPEN,
    AFTER_OPEN,
    AFTER_WRITE,
    MOMENTS
};

struct access {
    int fd;
    FILE *stream;
};

static struct access reach_by(enum way way, const char *name)
{
    if (way == STREAM) {
        FILE *stream = fopen(name, "r+b");
        CHECK(stream);
        OK(setvbuf(stream, NULL, _IONBF, 0));
        return (struct access){-1, stream};
    }
    if (way == BY_LINK)
        OK(link(name, "alias"));
    int fd = open(way == BY_LINK ? "alias" : name, O_RDWR);
    CHECK(fd >= 0);
    if (way == BY_LINK)
        OK(unlink("alias"));
    if (way != DUPLICATE)
        return (struct access){fd, NULL};
    int copy = dup(fd);
    OK(close(fd));
    return (struct access){copy, NULL};
}

static void check_posix(struct access access, int first, int count)
{
    int *found = sequence(-1, count);
    if (access.stream) {
        rewind(access.stream);
        EQUAL(fread(found, 4, (size_t)count, access.stream), count);
    } else {
        EQUAL(pread(access.fd, found, 4 * (size_t)count, 0), 4 * count);
    }
    check_words(found, first, count);
    free(found);
}

static void write_posix(struct access access, int first, int count)
{
    int *values = sequence(first, count);
    if (access.stream) {
        rewind(access.stream);
        EQUAL(fwrite(values, 4, (size_t)count, access.stream), count);
    } else {
        EQUAL(pwrite(access.fd, values, 4 * (size_t)count, 0), 4 * count);
    }
    free(values);
}

static void check_mpi(MPI_File file, int first, int count)
{
    int *found = sequence(-1, count);
    OK(MPI_File_read_at(file, 0, found, count, MPI_INT, IGNORE));
    check_words(found, first, count);
    free(found);
}

static void write_alone(MPI_File file, int first)
{
    int *values = sequence(first, WORDS);
    OK(MPI_File_write_at(file, 0, values, WORDS, MPI_INT, IGNORE));
    free(values);
}

static void share_with_descriptor(enum way way, enum moment moment, const char *name)
{
    bool acts = rank == (int)(way + moment) % ranks;
    int count = WORDS * ranks;
    struct access access = {-1, NULL};
    if (acts)
        OK(close(creat(name, 0600)));
    if (acts && moment == BEFORE_OPEN)
        access = reach_by(way, name);
    MPI_File file = open_on(MPI_COMM_WORLD, name, NEW);
    if (acts && moment == AFTER_OPEN)
        access = reach_by(way, name);
    OK(write_piece(file, 0, 1000));
    barrier();
    if (acts && moment == AFTER_WRITE)
        access = reach_by(way, name);
    if (acts && variant("reads"))
        check_posix(access, 1000, count);
    barrier();
    OK(write_piece(file, 0, 2000));
    barrier();
    if (acts && variant("reads"))
        check_posix(access, 2000, count);
    if (acts) {
        write_posix(access, 3000, count);
        OK(access.stream ? fclose(access.stream) : close(access.fd));
    }
    OK(MPI_File_close(&file));
    if (acts)
        check_sequence(name, 3000, count);
}

static void descriptors_beside_a_handle(void)
{
    for (int way = 0; way < WAYS; way++)
        for (int moment = 0; moment < MOMENTS; moment++) {
            snprintf(check_context, sizeof check_context, "way %d, moment %d", way, moment);
            share_with_descriptor(way, moment, numbered(way * MOMENTS + moment));
        }
}

static void staging_resumes_without_the_descriptor(void)
{
    MPI_File file = open_new();
    struct access access = {-1, NULL};
    if (rank == ranks - 1)
        access = reach_by(PLAIN, path);
    barrier();
    OK(write_piece(file, 0, 1000));
    barrier();
    if (rank == ranks - 1) {
        check_posix(access, 1000, WORDS * ranks);
        OK(close(access.fd));
    }
    barrier();
    int count = stage_plenty(file, 0);
    OK(MPI_File_close(&file));
    check_sequence(path, 0, count);
}

static MPI_Comm own_group(void)
{
    const char *dir = getenv("BBVIEW_DIR");
    CHECK(dir);
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, variant("per_node") ? dir[strlen(dir) - 1] : rank, 0, &comm);
    return comm;
}

/* The last to write is the first to close, so that landing in the order of closing is wrong. */
static void groups_take_turns(void)
{
    MPI_Comm comm = variant("self") ? MPI_COMM_SELF : own_group();
    int leader = rank;
    MPI_Bcast(&leader, 1, MPI_INT, 0, comm);
    MPI_File file = variant("at_once") ? open_on(comm, path, NEW) : MPI_FILE_NULL;
    int turns = 3 * ranks;
    for (int turn = 0; turn < turns; turn++) {
        if (file == MPI_FILE_NULL && turn == leader)
            file = open_on(comm, path, NEW);
        if (turn % ranks == rank && turn && variant("reads"))
            check_mpi(file, 1000 * (turn - 1), WORDS);
        if (turn % ranks == rank)
            write_alone(file, 1000 * turn);
        barrier();
    }
    for (int turn = ranks - 1; turn >= 0; turn--) {
        if (turn == leader)
            OK(MPI_File_close(&file));
        barrier();
    }
    check_sequence(path, 1000 * (turns - 1), WORDS);
    if (comm != MPI_COMM_SELF)
        MPI_Comm_free(&comm);
}

/* The first rank has data staged when the last one comes to the file, and then writes again. */
static void latecomer(void)
{
    bool late = rank == ranks - 1;
    MPI_File file = MPI_FILE_NULL;
    struct access access = {-1, NULL};
    if (!rank)
        file = open_on(MPI_COMM_SELF, path, NEW);
    for (int first = 1000; first <= 2000; first += 1000) {
        if (!rank) {
            write_alone(file, first);
            CHECK(counters_of(file).bytes_staged >= 4L * WORDS);
        }
        barrier();
        if (late && variant("stat")) {
            struct stat status;
            OK(stat(path, &status));
            EQUAL(status.st_size, 4 * WORDS);
        } else if (late && variant("posix")) {
            access = access.fd < 0 ? reach_by(PLAIN, path) : access;
            check_posix(access, first, WORDS);
        } else if (late) {
            file = file == MPI_FILE_NULL ? open_on(MPI_COMM_SELF, path, MPI_MODE_RDONLY) : file;
            check_mpi(file, first, WORDS);
        }
        barrier();
    }
    if (access.fd >= 0) {
        write_posix(access, 3000, WORDS);
        OK(close(access.fd));
    }
    barrier();
    if (file != MPI_FILE_NULL)
        OK(MPI_File_close(&file));
    barrier();
    check_sequence(path, variant("posix") ? 3000 : 2000, WORDS);
}

/* Each rank writes its own file, opens it again, and at last takes over its neighbour's. */
static void file_per_process(void)
{
    enum {
        CALLS = 2500
    };
    for (int round = 0; round < 3; round++) {
        const char *name = numbered((rank + round / 2) % ranks);
        MPI_File file = open_on(MPI_COMM_SELF, name, NEW);
        for (int value = round; value < CALLS + round; value++)
            OK(MPI_File_write(file, &value, 1, MPI_INT, IGNORE));
        /* For all that it knows, the neighbour may still have that one open. */
        EQUAL(counters_of(file).bytes_staged, round < 2 ? 4 * CALLS : 0);
        OK(MPI_File_close(&file));
        check_sequence(name, round, CALLS);
        barrier();
    }
}

/* The delay makes the destination seem slow to the ranks that wait. The writes that follow are
 * sparse enough to be judged one way for a slow destination and another for a fast one. */
static void one_rank_comes_late(void)
{
    enum {
        BLOCK = 16384,
        RUNS = 100,
        STRIDE = 2048,
        CALLS = 40
    };
    MPI_File file = open_new();
    int *values = sequence(1, BLOCK);
    pause_for(rank == 1 ? 600 : 0);
    OK(MPI_File_write_at_all(file, 4L * BLOCK * rank, values, BLOCK, MPI_INT, IGNORE));
    MPI_Datatype tile;
    MPI_Type_create_resized(MPI_INT, 0, 4L * STRIDE, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, 4L * BLOCK * ranks + 64L * rank, MPI_INT, tile, "native",
                         MPI_INFO_NULL));
    MPI_Type_free(&tile);
    for (int call = 0; call < CALLS; call++)
        OK(MPI_File_write_all(file, values + (size_t)call * RUNS, RUNS, MPI_INT, IGNORE));
    OK(MPI_File_close(&file));

    struct access access = reach_by(PLAIN, path);
    for (int i = 0; i < CALLS * RUNS; i++) {
        int found = 0;
        EQUAL(pread(access.fd, &found, 4, 4L * BLOCK * ranks + 64L * rank + 4L * STRIDE * i), 4);
        EQUAL(found, i + 1);
    }
    OK(close(access.fd));
    free(values);
}

/* Each rank has a place at every home, so some of its bytes land through another node's client. */
static void own_writes_read_back(void)
{
    MPI_File file = open_new();
    for (int round = 1; round <= 12; round++) {
        MPI_Offset at = (2L << 20) * (round % 2) + 65536L * rank;
        int *values = sequence(round, WORDS);
        bool together = round > 6;
        OK((together ? MPI_File_write_at_all : MPI_File_write_at)(file, at, values, WORDS, MPI_INT,
                                                                  IGNORE));
        memset(values, 0, 4L * WORDS);
        OK((round % 3 ? MPI_File_read_at : MPI_File_read_at_all)(file, at, values, WORDS, MPI_INT,
                                                                 IGNORE));
        check_words(values, round, WORDS);
        free(values);
    }
    OK(MPI_File_close(&file));
}

CASES = {CASE(own_writes_read_back),
         CASE(descriptors_beside_a_handle),
         CASE(staging_resumes_without_the_descriptor),
         CASE(groups_take_turns),
         CASE(latecomer),
         CASE(file_per_process),
         CASE(one_rank_comes_late)};
