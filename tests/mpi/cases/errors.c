/* Programs whose surroundings fail, or are not what they seem. Their tests steer and judge them. */
#include "pieces.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

static void tell(const char *call, int code)
{
    printf("%s %s\n", call, code ? "failed" : "succeeded");
    fflush(stdout);
}

static void give_the_agent_time(MPI_File file)
{
    for (int turn = 0; turn < 400 && counters_of(file).bytes_pending; turn++)
        pause_for(5);
    barrier();
}

/* The test makes the kernel fail to write out what has landed. The agent is the first to flush. */
static void write_back_fails_once(void)
{
    enum {
        LONG = 1000000
    };
    MPI_File file = open_new();
    OK(write_dealt(file, 0, LONG, LONG));
    EQUAL(counters_of(file).bytes_staged, 4 * LONG);
    give_the_agent_time(file);
    checkpoint("landed");
    leave_gaps(file, MPI_BYTE);
    OK(write_piece(file, 0, 0));
    give_the_agent_time(file);
    if (variant("sync")) {
        tell("sync", MPI_File_sync(file));
        tell("second sync", MPI_File_sync(file));
    }
    tell("close", MPI_File_close(&file));
}

static void six_pieces(void)
{
    MPI_File file = open_new();
    if (variant("gaps"))
        leave_gaps(file, MPI_BYTE);
    checkpoint("opened");
    OK(write_piece(file, 0, 0));
    EQUAL(counters_of(file).bytes_staged, 4 * WORDS);
    if (variant("sync"))
        OK(MPI_File_sync(file));
    checkpoint("staged");
    for (int piece = 1; piece < 6; piece++)
        OK(write_piece(file, piece, 0));
    checkpoint("written");
    OK(MPI_File_close(&file));
}

static void write_anew(void)
{
    MPI_File file = open_new();
    if (variant("set_size"))
        OK(MPI_File_set_size(file, 0));
    for (int piece = 0; piece < 6; piece++)
        OK(write_piece(file, piece, 5000));
    OK(MPI_File_close(&file));
}

static void write_whatever_happens(void)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, path, NEW, MPI_INFO_NULL, &file);
    if (!code) {
        code |= write_piece(file, 0, 0);
        code |= MPI_File_sync(file);
        code |= MPI_File_close(&file);
    }
    tell("writing", code);
}

static void sizes_differ(void)
{
    for (int round = 0; round < 2; round++) {
        MPI_File file = open_on(MPI_COMM_WORLD, numbered(round), NEW);
        OK(write_piece(file, 0, 0));
        barrier();
        /* One size cuts into what is staged, and the others do not. */
        MPI_Offset size = rank == round ? 8 : 100000;
        int code = (variant("preallocate") ? MPI_File_preallocate : MPI_File_set_size)(file, size);
        printf("round %d, rank %d: class %d\n", round, rank, error_class(code));
        fflush(stdout);
        OK(MPI_File_close(&file));
    }
}

/* A view of so many runs that MPI is slow to take it, and a different one on each rank. */
static void independent_call_under_a_large_view(void)
{
    enum {
        RUNS = 40000
    };
    MPI_File file = open_new();
    int *places = sequence(0, RUNS);
    for (int i = 0; i < RUNS; i++)
        places[i] = i * ranks + rank;
    MPI_Datatype view;
    MPI_Type_create_indexed_block(RUNS, 1, places, MPI_INT, &view);
    MPI_Type_commit(&view);
    OK(MPI_File_set_view(file, 0, MPI_INT, view, "native", MPI_INFO_NULL));
    MPI_Type_free(&view);
    OK(MPI_File_write_all(file, places, RUNS, MPI_INT, IGNORE));
    barrier();

    int found[4] = {-1, -1, -1, -1};
    if (!rank && variant("shared")) {
        OK(MPI_File_write_shared(file, places, 4, MPI_INT, IGNORE));
        OK(MPI_File_read_shared(file, found, 4, MPI_INT, IGNORE));
        for (int i = 0; i < 4; i++)
            EQUAL(found[i], places[4 + i]);
    } else if (!rank) {
        OK(chmod(path, 0));
        CHECK(open(path, O_RDONLY) < 0);
        OK(MPI_File_read_at(file, 0, found, 4, MPI_INT, IGNORE));
        for (int i = 0; i < 4; i++)
            EQUAL(found[i], places[i]);
        OK(MPI_File_write_at(file, 0, found, 4, MPI_INT, IGNORE));
        OK(chmod(path, 0600));
    }
    barrier();
    OK(MPI_File_close(&file));
    free(places);
}

/* Each rank moves to the network namespace that the link net.RANK leads to. MPI has what it needs
 * by then. */
static void files_on_separate_networks(void)
{
    char name[32];
    snprintf(name, sizeof name, "net.%d", rank);
    barrier();
    int network = open(name, O_RDONLY);
    OK(setns(network, CLONE_NEWNET));
    OK(close(network));
    for (int round = 0; round < 4; round++) {
        MPI_File file = open_on(MPI_COMM_WORLD, numbered(round), NEW);
        OK(write_piece(file, 0, round));
        OK(MPI_File_close(&file));
        check_sequence(numbered(round), round, WORDS * ranks);
        if (!round)
            checkpoint("first");
    }
}

CASES = {
    CASE(write_back_fails_once),     CASE(six_pieces),   CASE(write_anew),
    CASE(write_whatever_happens),    CASE(sizes_differ), CASE(independent_call_under_a_large_view),
    CASE(files_on_separate_networks)};
