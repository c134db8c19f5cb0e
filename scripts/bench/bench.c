/* bbview-bench PATTERN FILE [NAME=VALUE...] writes one pattern, verifies the file and prints the
 * time that the slowest rank spent in MPI_File calls, as JSON. */
#include "bench.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define PIECE (4 << 20)
#define WORD ((int64_t)sizeof(uint64_t))

#define TIMED(bench, call)                                                                         \
    do {                                                                                           \
        double began = MPI_Wtime();                                                                \
        require((call) == MPI_SUCCESS, #call);                                                     \
        (bench)->seconds += MPI_Wtime() - began;                                                   \
    } while (0)

static void require(bool holds, const char *what)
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
    char *packed = type == MPI_UINT64_T ? NULL : malloc((size_t)bytes);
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

/* Waits without taking a core from the file system. */
static void rest_at_barrier(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;)
        nanosleep(&(struct timespec){0, 100000}, NULL);
}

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

void bench_verify(const struct bench *bench, int64_t written)
{
    int fd = open(bench->path, O_RDONLY);
    require(fd >= 0 && lseek(fd, 0, SEEK_END) == bench->words * WORD, "the file has its size");
    uint64_t *piece = bench_allocate(PIECE / WORD);
    int64_t found = 0;
    ssize_t got;
    for (int64_t at = 0; (got = pread(fd, piece, PIECE, at * WORD)) > 0; at += got / WORD)
        for (int64_t i = 0; i < got / WORD; i++) {
            found += piece[i] == bench_value(bench, at + i);
            require(written < bench->words || piece[i] == bench_value(bench, at + i),
                    "the file has its bytes");
        }
    require(found == written, "the file has all that was written");
    free(piece);
    close(fd);
}

static void read_options(struct bench *bench, int count, char **options)
{
    for (int i = 0; i < count; i++) {
        char *value = strchr(options[i], '=');
        require(value, "an option is NAME=VALUE");
        *value++ = '\0';
        if (!strcmp(options[i], "scale")) {
            bench->scale = strtod(value, NULL);
        } else if (!strcmp(options[i], "stretch")) {
            bench->stretch = strtod(value, NULL);
        } else if (!strcmp(options[i], "compute")) {
            bench->compute = strtod(value, NULL);
        } else if (!strcmp(options[i], "call")) {
            bench->call = value;
        } else {
            require(!strcmp(options[i], "floor"),
                    "options are scale, stretch, compute, call, floor");
            bench->floor = true;
            bench->floor_fd = open(value, O_RDWR | O_TMPFILE, 0600);
        }
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    struct bench bench = {.scale = 1, .stretch = 1, .file = MPI_FILE_NULL};
    MPI_Comm_rank(MPI_COMM_WORLD, &bench.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &bench.ranks);
    const struct pattern *pattern = PATTERNS;
    while (argc > 2 && pattern->name && strcmp(pattern->name, argv[1]) != 0)
        pattern++;
    require(argc > 2 && pattern->name, "usage: bbview-bench PATTERN FILE [NAME=VALUE...]");
    bench.path = argv[2];
    read_options(&bench, argc - 3, argv + 3);
    if (!bench.rank)
        unlink(bench.path);
    bench.salt = (uint64_t)strlen(pattern->name) << 40;
    MPI_Barrier(MPI_COMM_WORLD);

    bench_reopen(&bench, MPI_MODE_CREATE | MPI_MODE_RDWR);
    bench_view(&bench, 0, MPI_UINT64_T);
    double opening = bench.seconds;
    pattern->write(&bench);
    double before_close = bench.seconds;
    bench_reopen(&bench, 0);
    int64_t first = 0;
    int64_t written = 0;
    MPI_Exscan(&bench.written, &first, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&bench.written, &written, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (bench.floor)
        TIMED(&bench, copy_to_destination(&bench, bench.rank ? first : 0));

    /* Opening a file makes the process wait until all of it has landed. */
    double closed = MPI_Wtime();
    if (!bench.rank)
        close(open(bench.path, O_RDONLY));
    double landed = bench.seconds + MPI_Wtime() - closed;
    rest_at_barrier();
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double figures[] = {bench.seconds, before_close, landed, (double)usage.ru_maxrss, opening};
    MPI_Allreduce(MPI_IN_PLACE, figures, 5, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (!bench.rank && !bench.floor)
        bench_verify(&bench, written);
    rest_at_barrier();
    if (!bench.rank)
        printf("{\"seconds\": %.6f, \"before_close\": %.6f, \"landed\": %.6f, \"peak_kib\": %.0f, "
               "\"opening\": %.6f, \"bytes\": %lld, \"calls\": %lld}\n",
               figures[0], figures[1], figures[2], figures[3], figures[4],
               (long long)written * WORD, (long long)bench.calls);
    return MPI_Finalize();
}
