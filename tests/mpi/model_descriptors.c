/* The model test's ways to the file that are not MPI's. */
#include "model.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTORS 2
#define MOST_BYTES 600

static struct descriptor {
    bool open;
    int rank, mode, fd;
} descriptors[DESCRIPTORS];

static void check_bytes(const unsigned char *found, int at, int count)
{
    for (int i = at; i < at + count; i++)
        if (!model.undefined[i])
            EQUAL(i * 256 + found[i - at], i * 256 + model.bytes[i]);
}

void check_through_posix(int rank, bool only_size)
{
    if (!begin_step(1U << rank, NULL))
        return;
    struct stat status;
    OK(stat(model.path, &status));
    EQUAL(status.st_size, model.size);
    if (only_size)
        return;
    static unsigned char found[FILE_BYTES];
    FILE *file = fopen(model.path, "rb");
    CHECK(file);
    EQUAL(fread(found, 1, FILE_BYTES, file), model.size);
    fclose(file);
    check_bytes(found, 0, model.size);
}

static void step_open(struct descriptor *descriptor)
{
    static const int MODES[] = {O_RDWR, O_RDWR, O_RDONLY, O_WRONLY};
    *descriptor = (struct descriptor){.open = true, .rank = pick(0, model.ranks - 1)};
    descriptor->mode = MODES[pick(0, 3)];
    int create = model.exists ? 0 : O_CREAT;
    model.exists = true;
    if (!begin_step(1U << descriptor->rank, NULL))
        return;
    descriptor->fd = open(model.path, descriptor->mode | create, 0644);
    CHECK(descriptor->fd >= 0);
}

static void step_close(struct descriptor *descriptor)
{
    descriptor->open = false;
    if (begin_step(1U << descriptor->rank, NULL))
        OK(close(descriptor->fd));
}

static void lock(int fd, int type, int at, int count)
{
    struct flock range = {.l_type = (short)type, .l_start = at, .l_len = count};
    if (model.locks)
        OK(fcntl(fd, F_SETLKW, &range));
}

static void step_write(const struct descriptor *descriptor, int at, int count)
{
    random_fill(&model.seed, model.bytes + at, count);
    memset(model.undefined + at, 0, (size_t)count);
    model.size = at + count > model.size ? at + count : model.size;
    if (!begin_step(1U << descriptor->rank, NULL))
        return;
    lock(descriptor->fd, F_WRLCK, at, count);
    EQUAL(pwrite(descriptor->fd, model.bytes + at, (size_t)count, at), count);
    lock(descriptor->fd, F_UNLCK, at, count);
}

static void step_read(const struct descriptor *descriptor, int at, int count)
{
    if (!begin_step(1U << descriptor->rank, NULL))
        return;
    static unsigned char found[FILE_BYTES];
    int present = at >= model.size ? 0 : at + count > model.size ? model.size - at : count;
    lock(descriptor->fd, F_RDLCK, at, count);
    EQUAL(lseek(descriptor->fd, 0, SEEK_END), model.size);
    EQUAL(pread(descriptor->fd, found, (size_t)count, at), present);
    lock(descriptor->fd, F_UNLCK, at, count);
    check_bytes(found, at, present);
}

void step_descriptor(void)
{
    struct descriptor *descriptor = &descriptors[pick(0, DESCRIPTORS - 1)];
    /* Most of the time none is open, since the library need not stage beside one. */
    if (!descriptor->open) {
        if (chance(model.exists ? 6 : 50))
            step_open(descriptor);
        return;
    }
    if (chance(20)) {
        step_close(descriptor);
        return;
    }
    bool write = descriptor->mode == O_RDWR ? chance(60) : descriptor->mode == O_WRONLY;
    int count = pick(1, write ? MOST_BYTES : FILE_BYTES);
    int at = chance(60) ? model.last_written : pick(0, FILE_BYTES);
    (write ? step_write : step_read)(descriptor, at + count > FILE_BYTES ? FILE_BYTES - count : at,
                                     count);
}

void close_descriptors(void)
{
    for (int i = 0; i < DESCRIPTORS; i++)
        if (descriptors[i].open)
            step_close(&descriptors[i]);
}
