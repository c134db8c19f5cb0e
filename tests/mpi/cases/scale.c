/* Programs for the tests on many nodes. Every rank's writes are spread over the whole file. */
#include "pieces.h"

/* tests/system/test_scale.py has the same numbers. */
#define PIECES 16
#define APART 32000 /* ints of the view */

static void stage_with_gaps(MPI_File file)
{
    leave_gaps(file, MPI_INT);
    for (int piece = 0; piece < PIECES; piece++) {
        int at = (piece * ranks + rank) * APART;
        int *values = sequence(at, WORDS);
        OK(MPI_File_write_at_all(file, at, values, WORDS, MPI_INT, IGNORE));
        free(values);
    }
    EQUAL(counters_of(file).bytes_staged, 4 * PIECES * WORDS);
}

static void copy_through_stdio(const char *name)
{
    static char block[1 << 20];
    FILE *from = fopen(path, "rb");
    FILE *to = fopen(name, "wb");
    CHECK(from && to);
    for (size_t got; (got = fread(block, 1, sizeof block, from));)
        EQUAL(fwrite(block, 1, got, to), got);
    OK(fclose(to));
    OK(fclose(from));
}

static void many_nodes(void)
{
    MPI_File file = open_new();
    if (variant("gaps"))
        stage_with_gaps(file);
    else
        stage_plenty(file, 0);
    checkpoint("staged");
    OK(MPI_File_close(&file));
    checkpoint("closed");
    if (rank == ranks - 1)
        copy_through_stdio("seen");
    /* MPI_Finalize would land the data of the other nodes. */
    barrier();
}

CASES = {CASE(many_nodes)};
