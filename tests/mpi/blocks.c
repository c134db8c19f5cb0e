/* blocks FILE WORDS ROUNDS SECONDS: the ranks write ascending words, in blocks of that many, and
 * pause after each round. */
#include "support/check.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    EQUAL(argc, 5);
    int words = (int)strtol(argv[2], NULL, 10);
    int *block = calloc((size_t)words, sizeof *block);
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                     &file));
    for (int round = 0; round < strtol(argv[3], NULL, 10); round++) {
        int first = (round * world_size() + world_rank()) * words;
        for (int i = 0; i < words; i++)
            block[i] = first + i + 1;
        OK(MPI_File_write_at_all(file, 4L * first, block, words, MPI_INT, MPI_STATUS_IGNORE));
        sleep((unsigned)strtol(argv[4], NULL, 10));
    }
    OK(MPI_File_close(&file));
    free(block);
    return MPI_Finalize();
}
