/* A file that exists already is written by all ranks but the last, which may have it open. */
#include "pieces.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static MPI_Comm writers;

static void set_writers_apart(void)
{
    MPI_Comm_split(MPI_COMM_WORLD, rank == ranks - 1 ? MPI_UNDEFINED : 0, 0, &writers);
}

static MPI_File write_anew(int first)
{
    if (writers == MPI_COMM_NULL)
        return MPI_FILE_NULL;
    MPI_File file = open_on(writers, path, NEW);
    int *values = sequence(first + rank * WORDS, WORDS);
    OK(MPI_File_write_at_all(file, 4L * WORDS * rank, values, WORDS, MPI_INT, IGNORE));
    free(values);
    return file;
}

static void close_staged(MPI_File file)
{
    if (file == MPI_FILE_NULL)
        return;
    EQUAL(counters_of(file).bytes_staged, 4 * WORDS);
    OK(MPI_File_close(&file));
}

/* The writers' own looks at the file, and opens that write nothing, do not stand in the way. */
static void writers_come_back(void)
{
    set_writers_apart();
    for (int round = 0; writers != MPI_COMM_NULL && round < 3; round++) {
        close_staged(write_anew(round));
        if (variant("reads"))
            check_sequence(path, round, WORDS * (ranks - 1));
        MPI_File file = open_on(writers, path, round ? MPI_MODE_RDWR : MPI_MODE_RDONLY);
        OK(MPI_File_close(&file));
    }
}

struct way {
    int fd;
    const int *map;
    MPI_File handle;
};

static struct way take_way(void)
{
    struct way way = {-1, NULL, MPI_FILE_NULL};
    if (variant("handle"))
        way.handle = open_on(MPI_COMM_SELF, path, MPI_MODE_RDONLY);
    else
        CHECK((way.fd = open(path, O_RDONLY)) >= 0);
    if (variant("mapped")) {
        CHECK((way.map = mmap(NULL, 4L * WORDS, PROT_READ, MAP_SHARED, way.fd, 0)) != MAP_FAILED);
        OK(close(way.fd));
    }
    return way;
}

static void check_way(struct way way, int first)
{
    int found[WORDS] = {0};
    if (way.handle != MPI_FILE_NULL)
        OK(MPI_File_read_at(way.handle, 0, found, WORDS, MPI_INT, IGNORE));
    else if (!way.map)
        EQUAL(pread(way.fd, found, sizeof found, 0), sizeof found);
    check_words(way.map ? way.map : found, first, WORDS);
}

static void outsider_was_there_first(void)
{
    struct way way = {-1, NULL, MPI_FILE_NULL};
    const char *dir = getenv("BBVIEW_DIR");
    if (variant("before_init") && dir && strstr(dir, "node1"))
        way = take_way();
    MPI_Init(NULL, NULL);
    rank = world_rank();
    ranks = world_size();
    set_writers_apart();
    MPI_File file = variant("this_job") ? write_anew(1000) : MPI_FILE_NULL;
    if (!variant("while_open"))
        close_staged(file);
    barrier();
    if (writers == MPI_COMM_NULL && !variant("before_init"))
        way = take_way();
    barrier();
    if (variant("while_open"))
        close_staged(file);

    for (int first = 2000; first <= 3000; first += 1000) {
        file = write_anew(first);
        barrier();
        if (writers == MPI_COMM_NULL)
            check_way(way, first);
        barrier();
        if (file != MPI_FILE_NULL)
            OK(MPI_File_close(&file));
    }
    if (way.handle != MPI_FILE_NULL)
        OK(MPI_File_close(&way.handle));
    OK(MPI_Finalize());
}

/* Nothing orders the two opens, and the outsider's comes a little later each time. */
static void outsider_opens_at_the_same_time(void)
{
    set_writers_apart();
    char *base = strdup(path);
    int64_t staged = 0;
    double usual = 0;
    for (int round = 0; round < 40; round++) {
        path = base;
        path = numbered(round);
        struct way way = {-1, NULL, MPI_FILE_NULL};
        barrier();
        double began = MPI_Wtime();
        if (writers == MPI_COMM_NULL && round > 1) {
            while (MPI_Wtime() < began + usual * (round - 2) / 30)
                sched_yield();
            do
                way.fd = open(path, O_RDONLY | (round % 2 ? O_CREAT : 0), 0666);
            while (way.fd < 0 && !sched_yield());
        }
        MPI_File file = write_anew(round + 1);
        barrier();
        usual = round == 1 ? MPI_Wtime() - began : usual;
        if (way.fd >= 0) {
            check_way(way, round + 1);
            OK(close(way.fd));
        }
        barrier();
        if (file != MPI_FILE_NULL) {
            staged += counters_of(file).bytes_staged;
            OK(MPI_File_close(&file));
        }
    }
    CHECK(staged > 0 || writers == MPI_COMM_NULL);
    free(base);
}

CASES = {CASE(writers_come_back),
         CASE(outsider_opens_at_the_same_time),
         {"outsider_was_there_first", outsider_was_there_first, true}};
