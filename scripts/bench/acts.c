/* What a program may do to a file that it has just written. */
#include "patterns.h"

#include <string.h>
#include <sys/stat.h>

/* Each rank reads one part of the file, whoever wrote it. */
static void read_all(struct bench *bench)
{
    int64_t end = bench->words * (bench->rank + 1) / bench->ranks;
    for (int64_t at = bench->words * bench->rank / bench->ranks; at < end; at += MIB_WORDS)
        bench_read_back(bench, at, (int)(end - at < MIB_WORDS ? end - at : MIB_WORDS));
}

/* The last word is the last rank's. It spoils that word, and the first rank puts it right. */
static void overwrite(struct bench *bench)
{
    int64_t at = bench->words - 1;
    int64_t written = bench->written;
    if (bench->rank == bench->ranks - 1)
        bench_write(bench, at, &(uint64_t){0}, 1, MPI_UINT64_T, false);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!bench->rank)
        bench_write(bench, at, &(uint64_t){bench_value(bench, at)}, 1, MPI_UINT64_T, false);
    bench->written = written;
}

static void look_at_size(struct bench *bench)
{
    struct stat found;
    TIMED(bench, stat(bench->path, &found));
    require(found.st_size == bench->words * WORD, "stat gives the size");
}

void act_afterwards(struct bench *bench)
{
    const char *act = bench->then;
    if (!*act)
        return;
    if (!strcmp(act, "reopen"))
        bench_reopen(bench, MPI_MODE_RDONLY);
    bench_view(bench, 0, MPI_UINT64_T);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(act, "read-all") || !strcmp(act, "reopen"))
        read_all(bench);
    else if (!strcmp(act, "write"))
        overwrite(bench);
    else if (!bench->rank && !strcmp(act, "read"))
        bench_read_back(bench, bench->words - 1, 1);
    else if (!bench->rank && !strcmp(act, "stat"))
        look_at_size(bench);
    else
        require(bench->rank, "then= names an act");
}
