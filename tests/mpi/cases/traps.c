/* Traps that other MPI-IO code has fallen into. */
#include "cases.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void empty_view(void)
{
    MPI_File file = open_new();
    bool idle = rank == 1;
    int place = rank > 1 ? rank - 1 : rank;
    MPI_Datatype one;
    MPI_Datatype tile;
    MPI_Type_contiguous(!idle, MPI_INT, &one);
    MPI_Type_create_resized(one, 0, idle ? 0 : 4L * (ranks - 1), &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, 4L * place, MPI_INT, tile, "native", MPI_INFO_NULL));
    for (int i = 0; i < 2; i++)
        OK(MPI_File_write_all(file, idle ? NULL : &(int){i * (ranks - 1) + place}, !idle, MPI_INT,
                              IGNORE));
    MPI_Offset position;
    OK(MPI_File_get_position(file, &position));
    EQUAL(position, idle ? 0 : 2);
    EQUAL(counters_of(file).bytes_staged, idle ? 0 : 8);
    OK(MPI_File_close(&file));
    MPI_Type_free(&tile);
    MPI_Type_free(&one);
    check_sequence(path, 0, 2 * (ranks - 1));
}

static void more_than_one_write_takes(void)
{
    const int count = 0x7ffff000 / 8 + 4096;
    const long step = 4099;
    long *values =
        mmap(NULL, 8L * count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = count - 1; !rank && i >= 0; i -= step)
        values[i] = i;
    MPI_File file = open_new();
    MPI_Status status;
    int written;
    OK(MPI_File_write_at_all(file, 0, values, rank ? 0 : count, MPI_LONG, &status));
    MPI_Get_count(&status, MPI_LONG, &written);
    EQUAL(written, rank ? 0 : count);
    EQUAL(counters_of(file).bytes_staged, 8L * written);
    OK(MPI_File_close(&file));
    int fd = open(path, O_RDONLY);
    EQUAL(lseek(fd, 0, SEEK_END), 8L * count);
    CHECK(rank ||
          !memcmp(mmap(NULL, 8L * count, PROT_READ, MAP_SHARED, fd, 0), values, 8L * count));
}

static void offset_past_2_gib(void)
{
    MPI_File file = open_new();
    MPI_Datatype large;
    MPI_Type_contiguous(3 << 28, MPI_INT, &large);
    MPI_Type_commit(&large);
    OK(MPI_File_set_view(file, 0, MPI_INT, large, "native", MPI_INFO_NULL));
    MPI_Offset offset;
    OK(MPI_File_get_byte_offset(file, 1 << 29, &offset));
    EQUAL(offset, 1L << 31);
    OK(MPI_File_write_at_all(file, (1 << 29) + rank, &rank, 1, MPI_INT, IGNORE));
    EQUAL(counters_of(file).bytes_staged, 4);
    OK(MPI_File_close(&file));
    MPI_Type_free(&large);
    int found = -1;
    EQUAL(pread(open(path, O_RDONLY), &found, 4, offset + 4L * rank), 4);
    EQUAL(found, rank);
}

static void seek_to_staged_end(void)
{
    MPI_File file = open_new();
    int *values = sequence(0, 2 << 20);
    OK(MPI_File_write_at_all(file, 0, values, rank ? 0 : 2 << 20, MPI_INT, IGNORE));
    MPI_Offset position;
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    OK(MPI_File_get_position(file, &position));
    EQUAL(position, 8388608);
    OK(MPI_File_seek_shared(file, -8, MPI_SEEK_END));
    OK(MPI_File_get_position_shared(file, &position));
    EQUAL(position, 8388600);
    EQUAL(counters_of(file).flushes, 0);
    EQUAL(counters_of(file).bytes_staged, rank ? 0 : 8388608);
    OK(MPI_File_close(&file));
    check_sequence(path, 0, 2 << 20);
    free(values);
}

static void short_read(void)
{
    MPI_File file = open_new();
    OK(MPI_File_write_at_all(file, 0, "hello", rank ? 0 : 5, MPI_BYTE, IGNORE));
    EQUAL(counters_of(file).bytes_staged, rank ? 0 : 5);
    char found[10];
    memset(found, 99, sizeof found);
    OK(MPI_File_read_at(file, 0, found, 10, MPI_BYTE, IGNORE));
    CHECK(!memcmp(found, "helloccccc", 10));
    OK(MPI_File_close(&file));
}

static void read_in_the_gap_before_staged_data(void)
{
    MPI_File file = open_new();
    OK(MPI_File_write_at_all(file, 1000, "hello", rank ? 0 : 5, MPI_BYTE, IGNORE));
    EQUAL(counters_of(file).bytes_staged, rank ? 0 : 5);
    long found = 99;
    if (rank == ranks - 1) {
        OK(MPI_File_read_at(file, 100, &found, 1, MPI_LONG, IGNORE));
        EQUAL(found, 0);
    }
    OK(MPI_File_close(&file));
}

/* MPI reads the span of a strided write, and fills the gaps with anything if that comes up short.
 */
static void sieve_in_the_gap_before_staged_data(void)
{
    enum {
        END = 4096
    };
    MPI_File file = open_new();
    OK(MPI_File_write_at_all(file, END, "x", !rank, MPI_BYTE, IGNORE));
    EQUAL(counters_of(file).bytes_staged, !rank);
    MPI_Datatype tile;
    MPI_Type_create_resized(MPI_INT, 0, 8, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, 0, MPI_INT, tile, "native", MPI_INFO_NULL));
    MPI_Type_free(&tile);
    int *values = sequence(1, END / 8);
    if (rank == ranks - 1)
        OK(MPI_File_write(file, values, END / 8, MPI_INT, IGNORE));
    OK(MPI_File_close(&file));
    int found[END / 4];
    EQUAL(read(open(path, O_RDONLY), found, END), END);
    for (int i = 0; i < END / 4; i++)
        EQUAL(found[i], i % 2 ? 0 : values[i / 2]);
    free(values);
}

static void sizes(void)
{
    MPI_File file = open_new();
    OK(MPI_File_write_at_all(file, 200L + rank, "x", 1, MPI_BYTE, IGNORE));
    EQUAL(counters_of(file).bytes_staged, 1);
    OK(MPI_File_set_size(file, 1000));
    EQUAL(counters_of(file).flushes, 0);
    const int steps[][2] = {{0, 0}, {1, 1}, {100, 100}, {10, 100}};
    for (int i = 0; i < 4; i++) {
        MPI_Offset size;
        OK((i ? MPI_File_preallocate : MPI_File_set_size)(file, steps[i][0]));
        OK(MPI_File_get_size(file, &size));
        EQUAL(size, steps[i][1]);
        barrier();
    }
    OK(MPI_File_close(&file));
}

static void external32(void)
{
    MPI_File file = open_new();
    OK(MPI_File_write_at_all(file, 0, "old bytes", rank ? 0 : 8, MPI_BYTE, IGNORE));
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
    if (rank == ranks - 1) {
        OK(MPI_File_write(file, &(int){4}, 1, MPI_INT, IGNORE));
        OK(MPI_File_write(file, &(float){2}, 1, MPI_FLOAT, IGNORE));
    }
    EQUAL(counters_of(file).bytes_staged, rank ? 0 : 8);
    OK(MPI_File_close(&file));
    char found[9];
    barrier();
    EQUAL(read(open(path, O_RDONLY), found, 9), 8);
    CHECK(!memcmp(found, "\0\0\0\4\x40\0\0\0", 8));
}

/* Which file the name means is for the test to find out, by running this natively too. */
static void any_name(void)
{
    MPI_File file;
    if (MPI_File_open(MPI_COMM_WORLD, path, NEW, MPI_INFO_NULL, &file))
        return;
    OK(MPI_File_write_at_all(file, 4L * rank, &rank, 1, MPI_INT, IGNORE));
    OK(MPI_File_close(&file));
}

static void never_closed(void)
{
    MPI_Init(NULL, NULL);
    rank = world_rank();
    ranks = world_size();
    MPI_File file = open_new();
    OK(MPI_File_write_at_all(file, 4L * rank, &rank, 1, MPI_INT, IGNORE));
    MPI_Request request;
    int value = ranks + rank;
    OK(MPI_File_iwrite_at(file, 4L * value, &value, 1, MPI_INT, &request));
    OK(MPI_Wait(&request, IGNORE));
    CHECK(counters_of(file).bytes_staged >= 4);
    OK(MPI_Finalize());
    check_sequence(path, 0, 2 * ranks);
}

CASES = {CASE(empty_view),
         CASE(more_than_one_write_takes),
         CASE(offset_past_2_gib),
         CASE(seek_to_staged_end),
         CASE(short_read),
         CASE(read_in_the_gap_before_staged_data),
         CASE(sieve_in_the_gap_before_staged_data),
         CASE(sizes),
         CASE(external32),
         CASE(any_name),
         {"never_closed", never_closed, true}};
