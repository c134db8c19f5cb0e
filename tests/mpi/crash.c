/* A job to kill, or to starve of system calls, and the judge of what it leaves.
 *
 *   crash run FILE SEED STEPS [OPTION...]   keeps a journal of the writes that began and returned
 *   crash check FILE ...                    fails if a write that returned is missing or was undone
 *   crash check-synced FILE ...             the same, for those that a sync has covered
 *
 * Each step writes its number over a stretch of words, which are dealt out to the ranks in a way
 * that changes from step to step. The options are:
 *
 *   fine           most collective writes have runs so short that `auto` stages them
 *   hints          each open has random hints
 *   late           ranks come late to writes, at times by very much
 *   flood          one rank alone makes tiny scattered writes, as fast as it can
 *   then=LETTERS   what follows each write, as in `enum extra`
 *   hold           after the last step it waits to be killed
 */
#include "support/check.h"
#include "support/hints.h"
#include "support/options.h"
#include "support/random.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define WORDS (1 << 17)
#define MOST_RANKS 12

struct journal {
    int64_t ranks;
    struct {
        volatile int64_t pid, began, returned, synced, finished;
    } of[MOST_RANKS];
};

enum extra {
    NOTHING = '.',
    SYNC = 's',
    READ = 'r',
    PAUSE = 'p',
    REOPEN = 'o',
    LOOK = 'l' /* through POSIX, which has everything land */
};

static struct {
    bool fine, hints, late, flood, hold;
    uint64_t hint_seed;
    const char *extras;
} options;

struct step {
    int first, run, runs, shift; /* `runs` for each rank */
    bool collective;
    enum extra extra;
};

static struct step plan(uint64_t *seed, long number, int ranks)
{
    static const enum extra EXTRAS[] = {SYNC, READ, PAUSE, REOPEN};
    if (options.flood)
        return (struct step){.first = random_in(seed, 0, WORDS / 2 - 1) * 2, .run = 1, .runs = 1};
    struct step step = {.shift = random_in(seed, 0, ranks - 1),
                        .collective = random_chance(seed, 80)};
    step.run = step.collective ? random_in(seed, 16, 400) : random_in(seed, 100, 12000);
    step.runs = step.collective ? random_in(seed, 1, random_chance(seed, 30) ? 80 : 4) : 1;
    while (step.run * step.runs * ranks > WORDS)
        *(step.runs > 1 ? &step.runs : &step.run) /= 2;
    step.first = random_in(seed, 0, WORDS - step.run * step.runs * ranks);
    step.extra = random_chance(seed, 50) ? NOTHING : EXTRAS[random_in(seed, 0, 3)];
    if (options.extras)
        step.extra = (enum extra)options.extras[number - 1];
    if (options.fine && step.collective && number % 4) {
        step.runs *= step.run / 4;
        step.run = 4;
    }
    return step;
}

static int64_t value_of(int64_t step, int64_t word)
{
    return step << 32 | word;
}

static int on_any_rank(int code)
{
    if (!options.flood)
        MPI_Allreduce(MPI_IN_PLACE, &code, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return code;
}

static int open_file(const char *path, MPI_File *file)
{
    MPI_Info hints;
    MPI_Info_create(&hints);
    if (options.hints)
        add_random_hints(&options.hint_seed, hints);
    int code = MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, hints, file);
    MPI_Info_free(&hints);
    return code;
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
    if (extra == LOOK)
        return close(open(path, O_RDONLY)) ? MPI_ERR_IO : MPI_SUCCESS;
    if (extra == REOPEN)
        return on_any_rank(MPI_File_close(file)) || open_file(path, file);
    return MPI_SUCCESS;
}

static void dawdle(uint64_t *seed)
{
    int delay = random_chance(seed, 1)    ? 250000000
                : random_chance(seed, 20) ? random_in(seed, 1000, 5000000)
                                          : 0;
    if (options.late && delay)
        nanosleep(&(struct timespec){0, delay}, NULL);
}

static int write_step(MPI_File file, struct step step, int64_t number, int ranks, uint64_t *delays)
{
    static int64_t data[WORDS];
    int first = step.first + (world_rank() + step.shift) % ranks * step.run;
    for (int i = 0; i < step.run * step.runs; i++)
        data[i] = value_of(number, first + i / step.run * step.run * ranks + i % step.run);
    if (options.flood)
        return MPI_File_write_at(file, 8L * first, data, 1, MPI_INT64_T, MPI_STATUS_IGNORE);
    MPI_Datatype runs;
    MPI_Type_vector(step.runs, step.run, step.run * ranks, MPI_INT64_T, &runs);
    MPI_Type_commit(&runs);
    int code = MPI_File_set_view(file, 8L * first, MPI_INT64_T, runs, "native", MPI_INFO_NULL);
    MPI_Type_free(&runs);
    if ((code = on_any_rank(code)))
        return code;
    dawdle(delays);
    return (step.collective ? MPI_File_write_all : MPI_File_write)(file, data, step.run * step.runs,
                                                                   MPI_INT64_T, MPI_STATUS_IGNORE);
}

static int run(struct journal *journal, const char *path, uint64_t seed, long steps)
{
    MPI_Init(NULL, NULL);
    int rank = world_rank();
    journal->ranks = world_size();
    journal->of[rank].pid = getpid();
    uint64_t delays = seed * MOST_RANKS + (uint64_t)rank;
    MPI_File file = MPI_FILE_NULL;
    int code = open_file(path, &file);
    for (long number = 1; !on_any_rank(code) && number <= steps; number++) {
        struct step step = plan(&seed, number, world_size());
        journal->of[rank].began = number;
        if (!(code = write_step(file, step, number, world_size(), &delays)))
            journal->of[rank].returned = number;
        if (!(code = on_any_rank(code)))
            code = perform(&file, path, step.extra);
        if (!code && step.extra == SYNC)
            journal->of[rank].synced = number;
    }
    if (options.hold && !on_any_rank(code)) {
        journal->of[rank].finished = 1;
        pause();
    }
    if (file != MPI_FILE_NULL)
        code |= MPI_File_close(&file);
    code = on_any_rank(code);
    code |= MPI_Finalize();
    journal->of[rank].finished = code ? -1 : 1;
    return 0;
}

/* A sync covers the writes since the open. */
static bool covered_by_sync(const struct journal *journal, uint64_t seed, long number)
{
    long synced = journal->of[0].synced;
    for (int rank = 0; rank < journal->ranks; rank++)
        synced = journal->of[rank].synced < synced ? journal->of[rank].synced : synced;
    for (; number <= synced; number++) {
        enum extra extra = plan(&seed, number, (int)journal->ranks).extra;
        if (extra == SYNC || extra == REOPEN)
            return extra == SYNC;
    }
    return false;
}

/* Each word must hold the last write that is certain, or one that began after that. */
static int check(const struct journal *journal, const char *path, uint64_t seed, bool only_synced)
{
    static int64_t found[WORDS];
    static int64_t certain[WORDS];
    static bool explained[WORDS];
    int fd = open(path, O_RDONLY);
    CHECK(fd < 0 || read(fd, found, sizeof found) >= 0);
    int ranks = (int)journal->ranks;
    long steps = 0;
    for (int rank = 0; rank < ranks; rank++)
        steps = journal->of[rank].began > steps ? journal->of[rank].began : steps;
    for (long number = 1; number <= steps; number++) {
        bool owed = !only_synced || covered_by_sync(journal, seed, number);
        struct step step = plan(&seed, number, ranks);
        for (int i = 0; i < step.run * step.runs * ranks; i++) {
            int owner = (i / step.run % ranks + ranks - step.shift) % ranks;
            int word = step.first + i;
            if (number <= journal->of[owner].began && found[word] == value_of(number, word))
                explained[word] = true;
            if (number <= journal->of[owner].returned && owed)
                certain[word] = value_of(number, word);
        }
    }
    for (int word = 0; word < WORDS; word++) {
        bool right = (explained[word] || !found[word]) && found[word] >= certain[word];
        if (!right)
            snprintf(check_context, sizeof check_context, "(word %d is from step %d, not %d)", word,
                     (int)(found[word] >> 32), (int)(certain[word] >> 32));
        CHECK(right);
    }
    return 0;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 5);
    options.fine = has_option(argv + 5, "fine");
    options.hints = has_option(argv + 5, "hints");
    options.late = has_option(argv + 5, "late");
    options.flood = has_option(argv + 5, "flood");
    options.hold = has_option(argv + 5, "hold");
    options.extras = option_value(argv + 5, "then=");
    int fd = open("journal", O_RDWR | O_CREAT, 0600);
    OK(ftruncate(fd, sizeof(struct journal)));
    struct journal *journal =
        mmap(NULL, sizeof *journal, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    uint64_t seed = strtoull(argv[3], NULL, 10);
    options.hint_seed = ~seed;
    long steps = strtol(argv[4], NULL, 10);
    CHECK(!options.extras || (long)strlen(options.extras) == steps);
    return strcmp(argv[1], "run") ? check(journal, argv[2], seed, !strcmp(argv[1], "check-synced"))
                                  : run(journal, argv[2], seed, steps);
}
