/* A job to kill, or to starve of system calls, and the judge of what it leaves.
 *
 *   crash run FILE SEED STEPS     keeps a journal of the writes that began and that returned
 *   crash check FILE SEED STEPS   fails if a write that returned is missing or was undone
 *
 * Each step writes its number over a stretch of words, which are dealt out to the ranks in a way
 * that changes from step to step. */
#include "support/check.h"
#include "support/random.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define WORDS (1 << 17)
#define MOST_RANKS 8

struct journal {
    int64_t ranks;
    struct {
        volatile int64_t pid, began, returned, finished;
    } of[MOST_RANKS];
};

enum extra {
    NOTHING,
    SYNC,
    READ,
    PAUSE,
    REOPEN
};

struct step {
    int first, run, runs, shift; /* `runs` for each rank */
    bool collective;
    enum extra extra;
};

static struct step plan(uint64_t *seed, int ranks)
{
    struct step step = {.shift = random_in(seed, 0, ranks - 1),
                        .collective = random_chance(seed, 80)};
    step.run = step.collective ? random_in(seed, 16, 400) : random_in(seed, 100, 12000);
    step.runs = step.collective ? random_in(seed, 1, random_chance(seed, 30) ? 80 : 4) : 1;
    step.first = random_in(seed, 0, WORDS - step.run * step.runs * ranks);
    step.extra = random_chance(seed, 50) ? NOTHING : (enum extra)random_in(seed, SYNC, REOPEN);
    return step;
}

static int64_t value_of(int64_t step, int64_t word)
{
    return step << 32 | word;
}

static int perform(MPI_File *file, const char *path, enum extra extra)
{
    int64_t word;
    if (extra == PAUSE)
        nanosleep(&(struct timespec){0, 7000000}, NULL);
    if (extra == SYNC)
        return MPI_File_sync(*file);
    if (extra == READ && !world_rank())
        return MPI_File_read_at(*file, 0, &word, 1, MPI_INT64_T, MPI_STATUS_IGNORE);
    if (extra == REOPEN)
        return MPI_File_close(file) ||
               MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR, MPI_INFO_NULL, file);
    return MPI_SUCCESS;
}

static int write_step(MPI_File file, struct step step, int64_t number, int ranks)
{
    static int64_t data[WORDS];
    int first = step.first + (world_rank() + step.shift) % ranks * step.run;
    for (int i = 0; i < step.run * step.runs; i++)
        data[i] = value_of(number, first + i / step.run * step.run * ranks + i % step.run);
    MPI_Datatype runs;
    MPI_Type_vector(step.runs, step.run, step.run * ranks, MPI_INT64_T, &runs);
    MPI_Type_commit(&runs);
    int code = MPI_File_set_view(file, 8L * first, MPI_INT64_T, runs, "native", MPI_INFO_NULL);
    MPI_Type_free(&runs);
    return code ? code
                : (step.collective ? MPI_File_write_all : MPI_File_write)(
                      file, data, step.run * step.runs, MPI_INT64_T, MPI_STATUS_IGNORE);
}

static int on_any_rank(int code)
{
    MPI_Allreduce(MPI_IN_PLACE, &code, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return code;
}

static int run(struct journal *journal, const char *path, uint64_t seed, long steps)
{
    MPI_Init(NULL, NULL);
    int rank = world_rank();
    journal->ranks = world_size();
    journal->of[rank].pid = getpid();
    MPI_File file = MPI_FILE_NULL;
    int code =
        MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    for (long number = 1; !on_any_rank(code) && number <= steps; number++) {
        struct step step = plan(&seed, world_size());
        journal->of[rank].began = number;
        if (!(code = write_step(file, step, number, world_size())))
            journal->of[rank].returned = number;
        if (!(code = on_any_rank(code)))
            code = perform(&file, path, step.extra);
    }
    if (file != MPI_FILE_NULL)
        code |= MPI_File_close(&file);
    code = on_any_rank(code);
    code |= MPI_Finalize();
    journal->of[rank].finished = code ? -1 : 1;
    return 0;
}

static int check(const struct journal *journal, const char *path, uint64_t seed, long steps)
{
    static int64_t found[WORDS];
    static int64_t certain[WORDS];
    static int64_t possible[WORDS];
    int fd = open(path, O_RDONLY);
    CHECK(fd < 0 || read(fd, found, sizeof found) >= 0);
    int ranks = (int)journal->ranks;
    for (long number = 1; ranks && number <= steps; number++) {
        struct step step = plan(&seed, ranks);
        for (int i = 0; i < step.run * step.runs * ranks; i++) {
            int owner = (i / step.run % ranks + ranks - step.shift) % ranks;
            int word = step.first + i;
            if (number <= journal->of[owner].began)
                possible[word] = value_of(number, word);
            if (number <= journal->of[owner].returned)
                certain[word] = possible[word];
        }
    }
    for (int word = 0; word < WORDS; word++) {
        snprintf(check_context, sizeof check_context, "(word %d is from step %d, not %d)", word,
                 (int)(found[word] >> 32), (int)(certain[word] >> 32));
        CHECK(found[word] == certain[word] || found[word] == possible[word]);
    }
    return 0;
}

int main(int argc, char **argv)
{
    EQUAL(argc, 5);
    int fd = open("journal", O_RDWR | O_CREAT, 0600);
    OK(ftruncate(fd, sizeof(struct journal)));
    struct journal *journal =
        mmap(NULL, sizeof *journal, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    uint64_t seed = strtoull(argv[3], NULL, 10);
    long steps = strtol(argv[4], NULL, 10);
    return strcmp(argv[1], "run") ? check(journal, argv[2], seed, steps)
                                  : run(journal, argv[2], seed, steps);
}
