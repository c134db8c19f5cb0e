/* What the benchmark's programs share. They know nothing of libbbview. */
#ifndef BENCH_H
#define BENCH_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

#define PIECE (4 << 20)
#define WORD ((int64_t)sizeof(uint64_t))
#define MIB_WORDS (INT64_C(1) << 17)

/* For a call that returns 0 when it succeeds. */
#define TIMED(bench, call)                                                                         \
    do {                                                                                           \
        double began = MPI_Wtime();                                                                \
        require((call) == 0, #call);                                                               \
        (bench)->seconds += MPI_Wtime() - began;                                                   \
    } while (0)

/* The file is an array of 8-byte words, and a word's value follows from its index. */
struct bench {
    int rank, ranks;
    double scale;   /* of the file's size */
    double stretch; /* of the runs' lengths */
    double compute; /* seconds between steps */
    const char *call;
    const char *then;  /* the act between the pattern and the close */
    bool floor;        /* append to a local file instead */
    bool only_appends; /* as the floor does, but neither packs nor copies */
    bool abandons;     /* hold after the first write and after the last, then die */

    MPI_File file;
    int floor_fd;
    const char *path;
    uint64_t salt;
    int64_t words;   /* the length of the file, which the pattern sets, or the option `verify` */
    int64_t apart;   /* of the words of a file that is too sparse to be read whole */
    int64_t written; /* words, by this rank */
    int64_t calls;
    double seconds;
};

/* Starts MPI and reads the arguments: PATTERN FILE [NAME=VALUE...]. */
struct bench bench_start(int argc, char **argv);

/* Ends the job unless it holds. */
void require(bool holds, const char *what);

int64_t at_least_one(double value);
uint64_t bench_value(const struct bench *bench, int64_t index);
uint64_t *bench_allocate(int64_t words);

/* Timed MPI calls. Offsets and displacements count words, and the etype is a word. */
void bench_view(struct bench *bench, int64_t displacement, MPI_Datatype filetype);
void bench_write(struct bench *bench, int64_t at, const void *data, int count, MPI_Datatype type,
                 bool collective);
void bench_sync(struct bench *bench);
void bench_read_back(struct bench *bench, int64_t at, int count);
void bench_reopen(struct bench *bench, int amode);

/* Ends the job unless the file has its size and that many right words. */
void bench_verify(const struct bench *bench, int64_t written);

/* The end of a step: the program computes, untimed. */
void bench_step(struct bench *bench);

/* A barrier that takes no core from the file system. */
void bench_rest(void);

/* Prints the file's length so far, and keeps all ranks waiting for a character of input. */
void bench_hold(const struct bench *bench);

#endif
