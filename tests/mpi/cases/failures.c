/* Programs for the tests of write-back, burst mode and failures, most of which steer them. */
#include "pieces.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Ints for each rank; tests/support/harness.py has the same number. */
#define COUNT 300000

static MPI_File stage_with_gaps(void)
{
    MPI_File file = open_new();
    leave_gaps(file, MPI_INT);
    int *values = sequence(1 + 100 * rank, 100);
    OK(MPI_File_write_at_all(file, 100L * rank, values, 100, MPI_INT, IGNORE));
    free(values);
    EQUAL(counters_of(file).bytes_staged, 400);
    return file;
}

static void hold(void)
{
    MPI_File file = stage_with_gaps();
    checkpoint("staged");
    printf("close %d\n", error_class(MPI_File_close(&file)) == MPI_SUCCESS);
}

static void hold_after_sync(void)
{
    MPI_File file = stage_with_gaps();
    OK(MPI_File_sync(file));
    CHECK(counters_of(file).bytes_pending > 0);
    checkpoint("staged");
    OK(MPI_File_close(&file));
}

static void hold_then_read(void)
{
    MPI_File file = stage_with_gaps();
    checkpoint("staged");
    int found = 0;
    int code =
        rank ? MPI_SUCCESS : MPI_File_read_at(file, 100L * ranks - 1, &found, 1, MPI_INT, IGNORE);
    if (!rank)
        printf("read %s\n", code ? "failed" : found == 100 * ranks ? "right" : "stale");
    OK(MPI_File_close(&file));
}

static void abort_with_data_staged(void)
{
    stage_with_gaps();
    barrier();
    MPI_Abort(MPI_COMM_WORLD, 9);
}

static void wait_until_landed(MPI_File file)
{
    while (counters_of(file).bytes_pending)
        pause_for(5);
    barrier();
    EQUAL(counters_of(file).flushes, 0);
    checkpoint("landed");
    OK(MPI_File_close(&file));
}

static void long_extents_land_by_themselves(void)
{
    MPI_File file = open_new();
    OK(write_dealt(file, 0, COUNT, COUNT));
    EQUAL(counters_of(file).bytes_staged, 4 * COUNT);
    wait_until_landed(file);
}

static void old_data_lands_by_itself(void)
{
    wait_until_landed(stage_with_gaps());
}

static void write_and_close(const char *name, int first)
{
    MPI_File file = open_on(MPI_COMM_WORLD, name, NEW);
    OK(write_dealt(file, first, COUNT, 3));
    EQUAL(counters_of(file).bytes_staged, 4 * COUNT);
    OK(MPI_File_close(&file));
}

static void write_once(void)
{
    MPI_File file = open_new();
    OK(write_dealt(file, 0, COUNT, 3));
    OK(MPI_File_close(&file));
}

static void read_once(void)
{
    MPI_File file = open_on(MPI_COMM_WORLD, path, MPI_MODE_RDONLY);
    int found[2] = {0};
    OK(MPI_File_read_at(file, 8, found, 1, MPI_INT, IGNORE));
    printf("found %d\n", found[0]);
    OK(MPI_File_close(&file));
}

static void nothing(void)
{
}

/* The test stops the agents, so this only gets through if close does not wait for them. */
static void close_without_agents(void)
{
    MPI_File file = stage_with_gaps();
    checkpoint("staged");
    OK(MPI_File_close(&file));
    checkpoint("closed");
}

static void nothing_changes_after_a_burst_close(void)
{
    char other[PATH_MAX];
    snprintf(other, sizeof other, "%s.other", path);
    for (int round = 0; round < 6; round++) {
        write_and_close(path, round);
        bool acts = rank == round % ranks;
        struct stat status;
        if (acts && round == 0) {
            check_sequence(path, round, COUNT * ranks);
        } else if (acts && round == 1) {
            MPI_File file = open_on(MPI_COMM_SELF, path, MPI_MODE_RDONLY);
            int last = 0;
            OK(MPI_File_read_at(file, 4L * COUNT * ranks - 4, &last, 1, MPI_INT, IGNORE));
            EQUAL(last, round + COUNT * ranks - 1);
            OK(MPI_File_close(&file));
        } else if (acts && round == 2) {
            OK(truncate(path, 400));
            pause_for(50);
            check_sequence(path, round, 100);
        } else if (acts && round == 3) {
            OK(rename(path, other));
            check_sequence(other, round, COUNT * ranks);
        } else if (acts && round == 4) {
            OK(MPI_File_delete(path, MPI_INFO_NULL));
            pause_for(50);
            CHECK(stat(path, &status));
        } else if (acts) {
            OK(bbview_wait(path));
            check_sequence(path, round, COUNT * ranks);
        }
        barrier();
    }

    /* A file of one rank's, read by another. */
    if (!rank) {
        MPI_File file = open_on(MPI_COMM_SELF, other, NEW);
        int *values = sequence(77, COUNT * ranks);
        OK(MPI_File_write(file, values, COUNT * ranks, MPI_INT, IGNORE));
        OK(MPI_File_close(&file));
        free(values);
    }
    barrier();
    check_sequence(other, 77, COUNT * ranks);
}

static void flush_on_request(void)
{
    MPI_File file = stage_with_gaps();
    OK(bbview_flush(file));
    EQUAL(counters_of(file).bytes_pending, 0);
    EQUAL(counters_of(file).flushes, 1);
    checkpoint("landed");
    OK(MPI_File_close(&file));
}

/* With a capacity of 256 KiB: many calls that fit, and then one that is far larger. */
static void outgrow_capacity(void)
{
    enum {
        PIECE = 5000,
        PIECES = 1400,
        LARGE = 7000000
    };
    MPI_File file = open_new();
    for (int i = 0; i < PIECES; i++) {
        int at = (i * ranks + rank) * PIECE;
        int *values = sequence(at, PIECE);
        OK((i < PIECES / 2 ? MPI_File_write_at_all : MPI_File_write_at)(file, 4L * at, values,
                                                                        PIECE, MPI_INT, IGNORE));
        free(values);
    }
    CHECK(counters_of(file).bytes_staged >= 4L * PIECE * PIECES / 4);
    int at = PIECES * PIECE * ranks + LARGE * rank;
    int *values = sequence(at, LARGE);
    OK(MPI_File_write_at_all(file, 4L * at, values, LARGE, MPI_INT, IGNORE));
    free(values);
    OK(MPI_File_close(&file));
    check_sequence(path, 0, (PIECES * PIECE + LARGE) * ranks);
}

static void destination_is_full(void)
{
    MPI_File file = open_new();
    OK(write_dealt(file, 0, COUNT, 3));
    EQUAL(counters_of(file).bytes_staged, 4 * COUNT);
    EQUAL(error_class(MPI_File_sync(file)), MPI_ERR_NO_SPACE);
    EQUAL(error_class(write_dealt(file, 5, COUNT, 3)), MPI_ERR_NO_SPACE);
    EQUAL(error_class(MPI_File_close(&file)), MPI_ERR_NO_SPACE);
    CHECK(file == MPI_FILE_NULL);
}

/* The agents have been stopped, so the failure can only come after close. */
static void destination_fills_after_close(void)
{
    MPI_Init(NULL, NULL);
    rank = world_rank();
    ranks = world_size();
    MPI_File file = open_new();
    OK(MPI_File_write_at_all(file, 4L * rank, &rank, 1, MPI_INT, IGNORE));
    OK(bbview_flush(file));
    checkpoint("staged");
    OK(write_dealt(file, 0, COUNT, 3));
    OK(MPI_File_close(&file));
    checkpoint("closed");
    EQUAL(error_class(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file)),
          MPI_ERR_NO_SPACE);
    printf("finalize %s\n", MPI_Finalize() == MPI_ERR_NO_SPACE ? "failed" : "succeeded");
}

/* Only rank 0's data is too much for the destination. */
static void error_on_one_rank(void)
{
    MPI_File file = open_new();
    OK(MPI_File_write_at_all(file, 4L * rank, &rank, 1, MPI_INT, IGNORE));
    int *values = sequence(0, COUNT);
    OK(MPI_File_write_at_all(file, 4096, values, rank ? 0 : COUNT, MPI_INT, IGNORE));
    CHECK(MPI_File_sync(file));
    CHECK(MPI_File_close(&file));
    free(values);
}

CASES = {CASE(hold),
         CASE(hold_after_sync),
         CASE(hold_then_read),
         CASE(abort_with_data_staged),
         CASE(long_extents_land_by_themselves),
         CASE(old_data_lands_by_itself),
         CASE(write_once),
         CASE(read_once),
         CASE(nothing),
         CASE(close_without_agents),
         CASE(nothing_changes_after_a_burst_close),
         CASE(flush_on_request),
         CASE(outgrow_capacity),
         CASE(destination_is_full),
         {"destination_fills_after_close", destination_fills_after_close, true},
         CASE(error_on_one_rank)};
