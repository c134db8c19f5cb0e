/* Fuzzes everything that reads staged files, from the ledger to the merged window.
 *
 * The input first builds sound files and then damages them. It may have the checksums made good
 * again, or nothing behind them would ever be reached. */
#include "base/system.h"
#include "fuzz.h"
#include "land/land.h"
#include "layout/build.h"
#include "store/log.h"

#include <fcntl.h>
#include <unistd.h>

#define FILE_ROOM 65536

static struct bbv_shape make_shape(struct input *input, struct bbv_builder *builder, int depth)
{
    uint64_t kind = depth ? take(input, 1) % 3 : 0;
    int64_t number = (int64_t)take(input, 1);
    if (!kind)
        return (struct bbv_shape){0, number + 1, 0};
    struct bbv_shape parts[3];
    for (int i = 0; i < (kind == 1 ? 1 : 3); i++)
        parts[i] = bbv_build_shift(builder, make_shape(input, builder, depth - 1), i, number * 64);
    return kind == 1 ? bbv_build_repeat(builder, parts[0], number + 1, (int64_t)take(input, 2))
                     : bbv_build_list(builder, parts, 3);
}

static void append(struct input *input, struct bbv_log *log, int destination)
{
    static const char DATA[2048];
    struct bbv_builder builder = {0};
    struct bbv_shape shape = make_shape(input, &builder, 3);
    struct bbv_layout view = bbv_build_layout(&builder, shape, (int64_t)take(input, 3));
    struct bbv_write write = {.buffer = {&BBV_LAYOUT_BYTES, (intptr_t)DATA}, .view = &view};
    write.origin = (int64_t)take(input, 2);
    write.position = (int64_t)take(input, 2);
    write.bytes = (int64_t)(take(input, 2) % sizeof DATA) + 1;
    if (!builder.error &&
        bbv_layout_span(&view, write.origin, write.position, write.bytes, &write.span)) {
        write.view_digest = bbv_log_digest(&view);
        MUST(!bbv_log_prepare(log, &write) && !bbv_log_commit(log, destination, true));
    }
    free(builder.words);
}

static void mend_checksums(char *bytes, int64_t length, bool layouts, int64_t nonce, int64_t serial)
{
    for (int64_t at = 0, step = 1; step > 0 && at % 8 == 0 && at + 64 <= length; at += step) {
        struct bbv_stored_layout *layout = (void *)(bytes + at);
        struct bbv_record *record = (void *)(bytes + at);
        if (!layouts)
            record->check = bbv_record_check(record, nonce, serial, at);
        if (layouts ? (uint64_t)layout->word_count > (uint64_t)(length - at - 40) / 8
                    : (uint64_t)record->bytes > FILE_ROOM)
            return;
        if (layouts)
            layout->check = bbv_layout_digest(layout, (int64_t *)(layout + 1)).low64;
        step = layouts ? 40 + 8 * layout->word_count
                       : 64 + record->bytes + record->before + record->after;
    }
}

static void damage_log(struct input *input, const struct bbv_ledger *ledger)
{
    static _Alignas(8) char bytes[FILE_ROOM];
    uint64_t how = take(input, 1);
    int64_t serial = 1 + (int64_t)(how & 1);
    char name[BBV_NAME_BYTES];
    bbv_log_name(ledger, serial, how & 2, name);
    int fd = bbv_staging_file(ledger->staging, name, O_RDWR);
    ssize_t length = fd < 0 ? 0 : read(fd, bytes, sizeof bytes);
    if (length >= 8) {
        size_t at = take(input, 2) % (size_t)(length / 8) * 8;
        uint64_t value = take(input, how & 4 ? 8 : 1);
        memcpy(bytes + at, &value, sizeof value);
        if (how & 0x38)
            mend_checksums(bytes, length, how & 2, ledger->file->nonce, serial);
        MUST(!bbv_write_fully(fd, bytes, length, 0) && (how < 0xf0 || !ftruncate(fd, (off_t)at)));
    }
    if (fd >= 0)
        close(fd);
}

/* Any word of the header or of the slots. The live part is made anew, as after a reboot. */
static void damage_ledger(struct input *input, struct bbv_ledger_file *file)
{
    uint64_t word = take(input, 1) % 44;
    int64_t *place = word < 24 ? (int64_t *)file + word : (int64_t *)file->slots + (word - 24);
    *place = (int64_t)take(input, take(input, 1) % 8 + 1);
    file->boot = 0;
}

static bool a_few_windows(void *context, int64_t bytes)
{
    (void)bytes;
    return ++*(int *)context < 6;
}

static int remove_file(void *context, const char *name)
{
    return unlinkat(((const struct bbv_staging *)context)->fd, name, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct bbv_staging staging;
    static int destination;
    if (!staging.usage) {
        MUST(!bbv_staging_open(&staging, ".", true));
        destination = open("/dev/null", O_WRONLY);
    }
    struct input input = {data, size};
    struct bbv_ledger ledger;
    struct bbv_log logs[2];
    MUST(!bbv_ledger_open(&ledger, &staging, "fuzz.ledger", &(struct bbv_identity){1, 1}));
    for (int i = 0; i < 2; i++)
        bbv_log_start(&logs[i], &ledger, BBV_LIMIT);
    uint64_t plan = take(&input, 1);
    for (uint64_t i = 0; i <= plan % 4; i++)
        append(&input, &logs[i % 2], destination);
    for (int i = 0; i < 2; i++)
        bbv_log_close(&logs[i]);
    for (uint64_t i = 0; i < plan / 4 % 4; i++)
        damage_log(&input, &ledger);
    for (uint64_t i = 0; i < plan / 16 % 4; i++)
        damage_ledger(&input, ledger.file);
    bbv_ledger_close(&ledger);

    if (!bbv_ledger_open(&ledger, &staging, "fuzz.ledger", NULL)) {
        int windows = 0;
        ledger.live->window = 4096;
        int error = bbv_drain(&ledger, &(struct bbv_landing){.fd = destination,
                                                             .skip_damaged = plan & 64,
                                                             .proceed = a_few_windows,
                                                             .context = &windows});
        MUST(plan & 0x3c || !error || error == -EINTR);
        bbv_ledger_close(&ledger);
    }
    const char *suffixes[] = {".log", ".layouts", BBV_LEDGER_SUFFIX};
    for (size_t i = 0; i < BBV_COUNT(suffixes); i++)
        bbv_staging_each(&staging, suffixes[i], remove_file, &staging);
    staging.usage->bytes = 0;
    return 0;
}
