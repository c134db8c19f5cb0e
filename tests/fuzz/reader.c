/* Fuzzes everything that reads staged files, from the ledger to the merged window.
 *
 * The input first builds sound files and then damages them. It may have the checksums made good
 * again, or nothing behind them would ever be reached. */
#include "base/system.h"
#include "fuzz.h"
#include "recovery/drain.h"
#include "store/log.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define FILE_ROOM 65536
#define LEDGER "fuzz.ledger"

/* Offsets in a ledger, from docs/log-format.md. */
#define BOOT 32
#define SLOTS 12288

static void append(struct input *input, struct bbv_log *log)
{
    static const char DATA[2048];
    struct bbv_builder builder = {0};
    struct bbv_layout view = take_layout(input, &builder);
    struct bbv_write write = {.buffer = {&BBV_LAYOUT_BYTES, (intptr_t)DATA}, .view = &view};
    write.origin = (int64_t)take(input, 2);
    write.position = (int64_t)take(input, 2);
    write.bytes = (int64_t)(take(input, 2) % sizeof DATA) + 1;
    if (!builder.error &&
        bbv_layout_span(&view, write.origin, write.position, write.bytes, &write.span)) {
        write.view_digest = bbv_log_digest(&view);
        MUST(!bbv_log_append(log, &write, BBV_OF_NODE, 0));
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

static void damage_log(struct input *input, struct bbv_staging *staging, int64_t nonce)
{
    static _Alignas(8) char bytes[FILE_ROOM];
    uint64_t how = take(input, 1);
    int64_t serial = 1 + (int64_t)(how & 1);
    struct bbv_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%" PRId64 ".%s", (uint64_t)nonce, serial,
             how & 2 ? "layouts" : "log");
    int fd = bbv_staging_file(staging, name.text, O_RDWR);
    ssize_t length = fd < 0 ? 0 : read(fd, bytes, sizeof bytes);
    if (length >= 8) {
        size_t at = take(input, 2) % (size_t)(length / 8) * 8;
        uint64_t value = take(input, how & 4 ? 8 : 1);
        memcpy(bytes + at, &value, sizeof value);
        if (how & 0x38)
            mend_checksums(bytes, length, how & 2, nonce, serial);
        MUST(!bbv_write_fully(fd, bytes, length, 0) && (how < 0xf0 || !ftruncate(fd, (off_t)at)));
    }
    if (fd >= 0)
        close(fd);
}

/* Any word of the header or of the slots. The live part is made anew, as after a reboot. */
static void damage_ledger(struct input *input, struct bbv_staging *staging)
{
    int64_t word = (int64_t)take(input, 1) % 44;
    uint64_t value = take(input, take(input, 1) % 8 + 1);
    int fd = bbv_staging_file(staging, LEDGER, O_RDWR);
    MUST(!bbv_write_fully(fd, &value, 8, word < 24 ? 8 * word : SLOTS + 8 * (word - 24)) &&
         !bbv_write_fully(fd, &(uint64_t){0}, 8, BOOT));
    close(fd);
}

static bool a_few_windows(void *context, int64_t bytes)
{
    (void)bytes;
    return ++*(int *)context < 6;
}

static int remove_file(void *context, const char *name)
{
    return unlinkat(bbv_staging_fd(context), name, 0);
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
    struct bbv_ledger *ledger;
    struct bbv_log logs[2];
    MUST(!bbv_ledger_open(&ledger, &staging, LEDGER, &(struct bbv_identity){1, 1}));
    MUST(bbv_ledger_set_stamp(ledger, &(struct bbv_stamp){.mark = BBV_MARK_OPEN}, NULL));
    int64_t nonce = bbv_ledger_facts(ledger).nonce;
    for (int i = 0; i < 2; i++)
        bbv_log_start(&logs[i], ledger, BBV_LIMIT, false);
    uint64_t plan = take(&input, 1);
    for (uint64_t i = 0; i <= plan % 4; i++)
        append(&input, &logs[i % 2]);
    for (int i = 0; i < 2; i++)
        bbv_log_close(&logs[i]);
    bbv_ledger_close(ledger);
    for (uint64_t i = 0; i < plan / 4 % 4; i++)
        damage_log(&input, &staging, nonce);
    for (uint64_t i = 0; i < plan / 16 % 4; i++)
        damage_ledger(&input, &staging);

    if (!bbv_ledger_open(&ledger, &staging, LEDGER, NULL)) {
        int windows = 0;
        bbv_ledger_signals(ledger)->window = 4096;
        struct bbv_landing landing = {.outlet.fd = destination,
                                      .skip_damaged = plan & 64,
                                      .proceed = a_few_windows,
                                      .context = &windows};
        int error = bbv_drain(ledger, landing, BBV_VOUCHED);
        MUST(plan & 0x3c || !error || error == -EINTR);
        bbv_ledger_close(ledger);
    }
    const char *suffixes[] = {".log", ".layouts", BBV_LEDGER_SUFFIX};
    for (size_t i = 0; i < BBV_COUNT(suffixes); i++)
        bbv_staging_each(&staging, suffixes[i], remove_file, &staging);
    staging.usage->bytes = 0;
    return 0;
}
