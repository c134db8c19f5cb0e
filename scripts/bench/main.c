/* bbview-bench PATTERN FILE [NAME=VALUE...] writes one pattern, verifies the file and prints the
 * time that the slowest rank spent in MPI_File calls, as JSON. */
#include "patterns.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int copy_to_destination(struct bench *bench, int64_t first)
{
    char *piece = malloc(PIECE);
    int fd = open(bench->path, O_WRONLY | O_CREAT, 0644);
    bool complete = piece && fd >= 0;
    ssize_t got;
    for (int64_t at = 0; complete && (got = pread(bench->floor_fd, piece, PIECE, at)) > 0;
         at += got)
        complete = pwrite(fd, piece, (size_t)got, first * WORD + at) == got;
    free(piece);
    return complete && !close(fd) ? MPI_SUCCESS : MPI_ERR_IO;
}

int main(int argc, char **argv)
{
    struct bench bench = bench_start(argc, argv);
    if (bench.words) {
        if (!bench.rank)
            bench_verify(&bench, bench.words);
        bench_rest();
        return MPI_Finalize();
    }
    const struct pattern *pattern = PATTERNS;
    while (pattern->name && strcmp(pattern->name, argv[1]) != 0)
        pattern++;
    require(pattern->name, "the pattern is known");

    bench_reopen(&bench, MPI_MODE_CREATE | MPI_MODE_RDWR);
    bench_view(&bench, 0, MPI_UINT64_T);
    double opening = bench.seconds;
    pattern->write(&bench);
    if (bench.abandons) {
        bench_hold(&bench);
        raise(SIGKILL);
    }
    double before_act = bench.seconds;
    act_afterwards(&bench);
    double before_close = bench.seconds;
    bench_reopen(&bench, 0);
    int64_t first = 0;
    int64_t written = 0;
    MPI_Exscan(&bench.written, &first, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&bench.written, &written, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (bench.floor && !bench.only_appends)
        TIMED(&bench, copy_to_destination(&bench, bench.rank ? first : 0));

    /* Opening a file makes the process wait until all of it has landed. */
    double closed = MPI_Wtime();
    if (!bench.rank)
        close(open(bench.path, O_RDONLY));
    double landed = bench.seconds + MPI_Wtime() - closed;
    bench_rest();
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double figures[] = {bench.seconds,           before_close, landed,
                        (double)usage.ru_maxrss, opening,      before_close - before_act};
    MPI_Allreduce(MPI_IN_PLACE, figures, 6, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (!bench.rank && !bench.floor)
        bench_verify(&bench, written);
    bench_rest();
    if (!bench.rank)
        printf("{\"seconds\": %.6f, \"before_close\": %.6f, \"landed\": %.6f, \"peak_kib\": %.0f, "
               "\"opening\": %.6f, \"act\": %.6f, \"bytes\": %lld, \"calls\": %lld}\n",
               figures[0], figures[1], figures[2], figures[3], figures[4], figures[5],
               (long long)written * WORD, (long long)bench.calls);
    return MPI_Finalize();
}
