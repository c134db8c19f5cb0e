#include "pieces.h"

#include <limits.h>
#include <string.h>

bool variant(const char *word)
{
    const char *words = getenv("VARIANT");
    return words && strstr(words, word);
}

const char *numbered(int number)
{
    static char name[PATH_MAX];
    snprintf(name, sizeof name, "%s.%d", path, number);
    return name;
}

int write_piece(MPI_File file, int piece, int first)
{
    int at = (piece * ranks + rank) * WORDS;
    int *values = sequence(first + at, WORDS);
    int code = MPI_File_write_at_all(file, 4L * at, values, WORDS, MPI_INT, IGNORE);
    free(values);
    return code;
}

int stage_plenty(MPI_File file, int first)
{
    enum {
        PLENTY = 600000
    };
    int64_t before = counters_of(file).bytes_staged;
    OK(write_dealt(file, first, PLENTY, 12));
    EQUAL(counters_of(file).bytes_staged - before, 4 * PLENTY);
    return PLENTY * ranks;
}

void leave_gaps(MPI_File file, MPI_Datatype element)
{
    int size;
    MPI_Datatype tile;
    MPI_Type_size(element, &size);
    MPI_Type_create_resized(element, 0, 2L * size, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, 0, element, tile, "native", MPI_INFO_NULL));
    MPI_Type_free(&tile);
}

void check_words(const int *found, int first, int count)
{
    for (int i = 0; i < count; i++)
        EQUAL(found[i], first + i);
}
