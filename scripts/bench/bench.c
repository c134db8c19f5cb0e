#include "bench.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096

void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "bbview-bench: failed: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

uint64_t bench_value(const struct bench *bench, int64_t index)
{
    return ((uint64_t)index + bench->salt) * UINT64_C(0x9e3779b97f4a7c15) | 1;
}

int64_t at_least_one(double value)
{
    return value < 1 ? 1 : (int64_t)value;
}

uint64_t *bench_allocate(int64_t words)
{
    uint64_t *memory = calloc((size_t)words + 1, WORD);
    require(memory, "allocate");
    return memory;
}

void bench_view(struct bench *bench, int64_t displacement, MPI_Datatype filetype)
{
    if (!bench->floor)
        TIMED(bench, MPI_File_set_view(bench->file, displacement * WORD, MPI_UINT64_T, filetype,
                                       "native", MPI_INFO_NULL));
}

/* Makes a write through the entry point of that name. */
static int write_by_name(struct bench *bench, const char *name, MPI_Offset at, const void *data,
                         int count, MPI_Datatype type)
{
    MPI_File file = bench->file;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    bool seeks = !strstr(name, "_at") && !strstr(name, "ordered") && !strstr(name, "shared");
    int code = seeks ? MPI_File_seek(file, at, MPI_SEEK_SET) : MPI_SUCCESS;
    int known = 0;
#define CASE(call, ...)                                                                            \
    if (!strcmp(name, #call) && ++known)                                                           \
    code |= MPI_File_##call(file, __VA_ARGS__)
    CASE(write, data, count, type, ignore);
    CASE(write_at, at, data, count, type, ignore);
    CASE(write_all, data, count, type, ignore);
    CASE(write_at_all, at, data, count, type, ignore);
    CASE(write_ordered, data, count, type, ignore);
    CASE(iwrite, data, count, type, &request);
    CASE(iwrite_at, at, data, count, type, &request);
    CASE(iwrite_all, data, count, type, &request);
    CASE(iwrite_at_all, at, data, count, type, &request);
    CASE(write_all_begin, data, count, type) | MPI_File_write_all_end(file, data, ignore);
    CASE(write_at_all_begin, at, data, count, type) | MPI_File_write_at_all_end(file, data, ignore);
    CASE(write_ordered_begin, data, count, type) | MPI_File_write_ordered_end(file, data, ignore);
#undef CASE
    require(known, "call= names a write call");
    return code | MPI_Wait(&request, ignore);
}

static int append_locally(struct bench *bench, const void *data, int count, MPI_Datatype type,
                          int64_t bytes)
{
    char *packed = type == MPI_UINT64_T || bench->only_appends ? NULL : malloc((size_t)bytes);
    if (packed)
        MPI_Pack(data, count, type, packed, (int)bytes, &(int){0}, MPI_COMM_SELF);
    bool complete = write(bench->floor_fd, packed ? packed : data, (size_t)bytes) == bytes;
    free(packed);
    return complete ? MPI_SUCCESS : MPI_ERR_IO;
}

void bench_write(struct bench *bench, int64_t at, const void *data, int count, MPI_Datatype type,
                 bool collective)
{
    int size;
    MPI_Type_size(type, &size);
    bench->written += (int64_t)count * size / WORD;
    bench->calls++;
    if (bench->floor)
        TIMED(bench, append_locally(bench, data, count, type, (int64_t)count * size));
    else if (bench->call)
        TIMED(bench, write_by_name(bench, bench->call, at, data, count, type));
    else
        TIMED(bench, (collective ? MPI_File_write_at_all : MPI_File_write_at)(
                         bench->file, at, data, count, type, MPI_STATUS_IGNORE));
    if (bench->abandons && bench->calls == 1)
        bench_hold(bench);
}

void bench_sync(struct bench *bench)
{
    if (!bench->floor)
        TIMED(bench, MPI_File_sync(bench->file));
}

void bench_read_back(struct bench *bench, int64_t at, int count)
{
    if (bench->floor)
        return;
    uint64_t *data = bench_allocate(count);
    TIMED(bench, MPI_File_read_at(bench->file, at, data, count, MPI_UINT64_T, MPI_STATUS_IGNORE));
    for (int i = 0; i < count; i++)
        require(data[i] == bench_value(bench, at + i), "a read returns what was written");
    free(data);
}

void bench_reopen(struct bench *bench, int amode)
{
    if (bench->floor)
        return;
    if (bench->file != MPI_FILE_NULL)
        TIMED(bench, MPI_File_close(&bench->file));
    if (amode)
        TIMED(bench,
              MPI_File_open(MPI_COMM_WORLD, bench->path, amode, MPI_INFO_NULL, &bench->file));
}

void bench_step(struct bench *bench)
{
    if (bench->compute <= 0)
        return;
    for (double until = MPI_Wtime() + bench->compute; MPI_Wtime() < until;)
        continue;
    MPI_Barrier(MPI_COMM_WORLD);
}

void bench_rest(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;)
        nanosleep(&(struct timespec){0, 100000}, NULL);
}

void bench_hold(const struct bench *bench)
{
    bench_rest();
    if (!bench->rank) {
        printf("%lld\n", (long long)bench->words * WORD);
        fflush(stdout);
        getchar();
    }
    bench_rest();
}

void bench_verify(const struct bench *bench, int64_t written)
{
    int fd = open(bench->path, O_RDONLY);
    require(fd >= 0 && lseek(fd, 0, SEEK_END) == bench->words * WORD, "the file has its size");
    uint64_t *piece = bench_allocate(PIECE / WORD);
    int64_t found = 0;
    ssize_t got;
    for (int64_t at = 0; (got = pread(fd, piece, bench->apart ? PAGE : PIECE, at * WORD)) > 0;
         at += bench->apart ? bench->apart : got / WORD)
        for (int64_t i = 0; i < got / WORD; i++) {
            found += piece[i] == bench_value(bench, at + i);
            require(written < bench->words || piece[i] == bench_value(bench, at + i),
                    "the file has its bytes");
        }
    require(found == written, "the file has all that was written");
    free(piece);
    close(fd);
}

/* Factors that are given twice multiply. */
static void read_option(struct bench *bench, char *name)
{
    char *value = strchr(name, '=');
    require(value, "an option is NAME=VALUE");
    *value++ = '\0';
    if (!strcmp(name, "scale")) {
        bench->scale *= strtod(value, NULL);
    } else if (!strcmp(name, "stretch")) {
        bench->stretch *= strtod(value, NULL);
    } else if (!strcmp(name, "compute")) {
        bench->compute = strtod(value, NULL);
    } else if (!strcmp(name, "call")) {
        bench->call = value;
    } else if (!strcmp(name, "then")) {
        bench->then = value;
    } else if (!strcmp(name, "abandon")) {
        bench->abandons = true;
    } else if (!strcmp(name, "verify")) {
        bench->words = strtoll(value, NULL, 10) / WORD;
    } else {
        bench->only_appends = !strcmp(name, "appends");
        require(bench->only_appends || !strcmp(name, "floor"), "the option is known");
        bench->floor = true;
        bench->floor_fd = open(value, O_RDWR | O_TMPFILE, 0600);
    }
}

struct bench bench_start(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    require(argc > 2, "the arguments are PATTERN FILE [NAME=VALUE...]");
    struct bench bench = {.scale = 1,
                          .stretch = 1,
                          .then = "",
                          .file = MPI_FILE_NULL,
                          .path = argv[2],
                          .salt = (uint64_t)strlen(argv[1]) << 40};
    MPI_Comm_rank(MPI_COMM_WORLD, &bench.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &bench.ranks);
    for (int i = 3; i < argc; i++)
        read_option(&bench, argv[i]);
    if (!bench.rank && !bench.words)
        unlink(bench.path);
    MPI_Barrier(MPI_COMM_WORLD);
    return bench;
}
