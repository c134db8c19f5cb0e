#include "base/system.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

int bbv_write_fully(int fd, const void *data, int64_t bytes, int64_t offset)
{
    for (int64_t done = 0; done < bytes;) {
        ssize_t written = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)data + done, (size_t)(bytes - done), offset + done));
        if (written <= 0)
            return written < 0 ? bbv_errno() : -EIO;
        done += written;
    }
    return 0;
}

int bbv_read_fully(int fd, void *data, struct bbv_span span)
{
    for (int64_t at = span.lo; at < span.hi;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, (char *)data + (at - span.lo), (size_t)(span.hi - at), at));
        if (got <= 0)
            return got < 0 ? bbv_errno() : -ENODATA;
        at += got;
    }
    return 0;
}

int bbv_fallocate(int fd, struct bbv_span span)
{
    int error;
    while ((error = posix_fallocate(fd, span.lo, span.hi - span.lo)) == EINTR)
        continue;
    return -error;
}

static struct flock describe_lock(short type, struct bbv_span span)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = span.lo, .l_len = span.hi - span.lo};
}

int bbv_lock(int fd, short type, struct bbv_span span, bool wait)
{
    struct flock lock = describe_lock(type, span);
    if (!TEMP_FAILURE_RETRY(fcntl(fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, &lock)))
        return 0;
    return errno == EACCES ? -EAGAIN : bbv_errno();
}

int bbv_locked_by_other(int fd, struct bbv_span span)
{
    struct flock lock = describe_lock(F_WRLCK, span);
    return fcntl(fd, F_OFD_GETLK, &lock) ? bbv_errno() : lock.l_type != F_UNLCK;
}

char *bbv_read_text(const char *path, char *text, size_t room)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    text[fd < 0 ? 0 : bbv_max(read(fd, text, room - 1), 0)] = '\0';
    if (fd >= 0)
        close(fd);
    return text;
}

int64_t bbv_random(void)
{
    /* Eight bytes from the initialised pool are neither refused nor cut short. */
    uint64_t value = 0;
    (void)!TEMP_FAILURE_RETRY(getrandom(&value, sizeof value, 0));
    return (int64_t)(value >> 2) + 1;
}
