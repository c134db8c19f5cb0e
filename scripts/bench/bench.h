/* The benchmark: a plain MPI-IO program that knows nothing of libbbview. */
#ifndef BENCH_H
#define BENCH_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

/* The file is an array of 8-byte words, and a word's value follows from its index. */
struct bench {
    int rank, ranks;
    double scale;   /* of the file's size */
    double stretch; /* of the runs' lengths */
    double compute; /* seconds between steps */
    const char *call;
    bool floor; /* append to a local file instead */

    MPI_File file;
    int floor_fd;
    const char *path;
    uint64_t salt;
    int64_t words;   /* the length of the file, which the pattern sets */
    int64_t written; /* words, by this rank */
    int64_t calls;
    double seconds;
};

struct pattern {
    const char *name;
    void (*write)(struct bench *bench);
};

extern const struct pattern PATTERNS[];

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

#endif
