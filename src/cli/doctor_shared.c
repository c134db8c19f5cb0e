#include "base/system.h"
#include "base/text.h"
#include "cli/doctor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

void doctor_find(struct doctor *doctor, const char *topic, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(doctor->findings, "%-13s", topic);
    bbv_put_plain(doctor->findings, text);
    fputc('\n', doctor->findings);
}

void doctor_advise(struct doctor *doctor, bool failed, const char *text)
{
    doctor->failed |= failed;
    fprintf(doctor->advice, "  - %s\n", text);
}

int doctor_scratch_file(const char *dir, int flags)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/.bbview-doctor-%" PRIx64, dir, (uint64_t)bbv_random());
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC | flags, 0600);
    int error = fd < 0 ? bbv_errno() : 0;
    unlink(path);
    return error ? error : fd;
}
