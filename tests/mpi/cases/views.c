/* Views of so many runs that MPI is slow to take them. */
#include "cases.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define RUNS 40000

/* Deals single ints out to the ranks, from this many ints into the file. */
static void deal_from(MPI_File file, int first)
{
    int *places = sequence(0, RUNS);
    for (int i = 0; i < RUNS; i++)
        places[i] = i * (ranks + 1) + rank;
    MPI_Datatype runs;
    MPI_Type_create_indexed_block(RUNS, 1, places, MPI_INT, &runs);
    MPI_Type_commit(&runs);
    OK(MPI_File_set_view(file, 4L * first, MPI_INT, runs, "native", MPI_INFO_NULL));
    MPI_Type_free(&runs);
    free(places);
}

static int value_at(int position)
{
    return position * (ranks + 1) + rank;
}

static void write_next(MPI_File file, int position, int count)
{
    int *values = sequence(0, count);
    for (int i = 0; i < count; i++)
        values[i] = value_at(position + i);
    OK(MPI_File_write_all(file, values, count, MPI_INT, IGNORE));
    free(values);
}

/* Rank 0 fills in what the views leave out. */
static void finish(MPI_File file, const char *name, int count)
{
    CHECK(counters_of(file).bytes_staged >= 4L * count);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    for (int i = 0; i < count; i++) {
        int at = i * (ranks + 1) + ranks;
        OK(MPI_File_write_at_all(file, at, &at, !rank, MPI_INT, IGNORE));
    }
    OK(MPI_File_close(&file));
    if (name)
        check_sequence(name, 0, count * (ranks + 1));
}

static void expect_position(MPI_File file, int expected)
{
    MPI_Offset position;
    OK(MPI_File_get_position(file, &position));
    EQUAL(position, expected);
}

static void read_alone_then_together(MPI_File file)
{
    int found[3];
    write_next(file, 0, 20);
    OK(MPI_File_seek(file, 5, MPI_SEEK_SET));
    OK(MPI_File_read(file, found, 2, MPI_INT, IGNORE));
    EQUAL(found[1], value_at(6));
    expect_position(file, 7);
    OK(MPI_File_read_all(file, found, 1, MPI_INT, IGNORE));
    EQUAL(found[0], value_at(7));
    expect_position(file, 8);
}

static void large_view_staged(void)
{
    MPI_File file = open_new();
    deal_from(file, 7);
    deal_from(file, 0);
    write_next(file, 0, 20);
    finish(file, path, 20);
}

static void large_view_read(void)
{
    MPI_File file = open_new();
    deal_from(file, 0);
    read_alone_then_together(file);
    finish(file, path, 20);
}

static void large_view_of_a_file_that_moves(void)
{
    char moved[PATH_MAX];
    snprintf(moved, sizeof moved, "%s.moved", path);
    for (int deleted = 0; deleted < 2; deleted++) {
        MPI_File file = open_new();
        deal_from(file, 0);
        barrier();
        if (!rank)
            OK(deleted ? unlink(path) : rename(path, moved));
        barrier();
        read_alone_then_together(file);
        finish(file, deleted ? NULL : moved, 20);
    }
    CHECK(access(path, F_OK));
}

static void large_view_got_and_set_again(void)
{
    MPI_File file = open_new();
    deal_from(file, 3);
    MPI_Offset displacement;
    MPI_Datatype etype;
    MPI_Datatype filetype;
    char representation[MPI_MAX_DATAREP_STRING];
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, representation));
    int size;
    MPI_Type_size(filetype, &size);
    CHECK(displacement == 12 && etype == MPI_INT && !strcmp(representation, "native"));
    EQUAL(size, 4 * RUNS);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_set_view(file, 0, etype, filetype, representation, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    write_next(file, 0, 20);
    finish(file, path, 20);
}

static int raised;

static void note_error(MPI_File *file, int *code, ...)
{
    (void)file;
    raised = error_class(*code);
}

static void large_view_and_bad_arguments(void)
{
    MPI_File file = open_new();
    MPI_Errhandler handler;
    MPI_File_create_errhandler(note_error, &handler);
    OK(MPI_File_set_errhandler(file, handler));
    MPI_Errhandler_free(&handler);
    deal_from(file, 0);
    EQUAL(raised, MPI_SUCCESS);
    MPI_File_write_at(file, 0, &rank, -1, MPI_INT, IGNORE);
    EQUAL(raised, MPI_ERR_COUNT);
    write_next(file, 0, 20);
    finish(file, path, 20);
}

/* With one rank, or the same view on all, the shared pointer may be used. */
static void large_view_and_the_shared_pointer(void)
{
    MPI_File file = open_new();
    int own = rank;
    rank = 0;
    deal_from(file, 0);
    rank = own;
    OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    EQUAL(counters_of(file).bytes_staged, 4);
    barrier();
    if (!rank)
        OK(MPI_File_write_shared(file, &ranks, 1, MPI_INT, IGNORE));
    barrier();
    for (int i = 0, found; i <= ranks; i++) {
        OK(MPI_File_read_at(file, i, &found, 1, MPI_INT, IGNORE));
        EQUAL(found, i);
    }
    OK(MPI_File_close(&file));
}

static void large_view_beside_another_handle(void)
{
    MPI_File file = open_new();
    deal_from(file, 0);
    MPI_File other = open_new();
    OK(MPI_File_seek_shared(other, 400, MPI_SEEK_SET));
    read_alone_then_together(file);
    MPI_Offset position;
    OK(MPI_File_get_position_shared(other, &position));
    EQUAL(position, 400);
    OK(MPI_File_close(&other));
    finish(file, path, 20);
}

/* MPI is given one run in this view's place, and the program cannot tell. */
static void large_view_that_repeats_a_run(void)
{
    MPI_File file = open_new();
    MPI_Datatype column;
    MPI_Type_create_subarray(2, (int[]){RUNS, ranks + 1}, (int[]){RUNS, 1}, (int[]){0, rank},
                             MPI_ORDER_C, MPI_INT, &column);
    MPI_Type_commit(&column);
    OK(MPI_File_set_view(file, 0, MPI_INT, column, "native", MPI_INFO_NULL));
    MPI_Type_free(&column);
    read_alone_then_together(file);

    MPI_Offset displacement;
    MPI_Datatype etype;
    char representation[MPI_MAX_DATAREP_STRING];
    int size;
    OK(MPI_File_get_view(file, &displacement, &etype, &column, representation));
    MPI_Type_size(column, &size);
    EQUAL(size, 4 * RUNS);
    EQUAL(displacement, 0);
    OK(MPI_File_set_view(file, displacement, etype, column, representation, MPI_INFO_NULL));
    MPI_Type_free(&column);
    write_next(file, 0, RUNS + 100);
    int found = 0;
    OK(MPI_File_read_at(file, RUNS + 50, &found, 1, MPI_INT, IGNORE));
    EQUAL(found, value_at(RUNS + 50));
    finish(file, path, RUNS + 100);
}

CASES = {CASE(large_view_that_repeats_a_run),
         CASE(large_view_staged),
         CASE(large_view_read),
         CASE(large_view_beside_another_handle),
         CASE(large_view_of_a_file_that_moves),
         CASE(large_view_got_and_set_again),
         CASE(large_view_and_bad_arguments),
         CASE(large_view_and_the_shared_pointer)};
