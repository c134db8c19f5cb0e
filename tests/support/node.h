/* For unit tests: a scratch directory with a destination, and nodes that stage for it. Each node
 * has a staging directory of its own, and all are in this process. */
#ifndef TEST_NODE_H
#define TEST_NODE_H

#include "recovery/attach.h"
#include "recovery/drain.h"
#include "store/log.h"
#include "store/pending.h"
#include "support/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    char dir[16], path[32];
    int fd;
} scratch;

struct node {
    struct bbv_staging staging;
    struct bbv_ledger *ledger;
    int fd; /* a description of its own, so that nodes' locks exclude each other */
};

static inline int scratch_make(void **state)
{
    (void)state;
    snprintf(scratch.dir, sizeof scratch.dir, "unit-XXXXXX");
    assert_non_null(mkdtemp(scratch.dir));
    snprintf(scratch.path, sizeof scratch.path, "%s/file", scratch.dir);
    scratch.fd = open(scratch.path, O_RDWR | O_CREAT, 0600);
    return scratch.fd < 0;
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static inline int scratch_remove(void **state)
{
    (void)state;
    bbv_log_forget_buffer();
    close(scratch.fd);
    return nftw(scratch.dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_make, scratch_remove)

static inline struct bbv_identity destination_identity(void)
{
    struct bbv_identity identity;
    assert_int_equal(bbv_identify(scratch.fd, &identity), 0);
    return identity;
}

static inline void node_start(struct node *node, int number)
{
    char dir[32];
    int failure;
    snprintf(dir, sizeof dir, "%s/%d", scratch.dir, number);
    assert_int_equal(bbv_staging_open(&node->staging, dir, true), 0);
    node->fd = bbv_reopen(scratch.fd, O_RDWR);
    assert_int_equal(
        bbv_attach(&node->ledger, &node->staging, destination_identity(), node->fd, &failure), 0);
    assert_int_equal(failure, 0);
}

static inline int node_open_ledger(struct node *node)
{
    return bbv_ledger_open(&node->ledger, &node->staging,
                           bbv_ledger_name(destination_identity()).text, NULL);
}

/* The node's job dies, and the ledger is opened as a drain would. */
static inline void node_crash(struct node *node)
{
    bbv_ledger_close(node->ledger);
    assert_int_equal(node_open_ledger(node), 0);
}

static inline void node_end(struct node *node)
{
    bbv_ledger_close(node->ledger);
    bbv_staging_close(&node->staging);
    close(node->fd);
}

/* Overwrites bytes of the ledger's file, at an offset from docs/log-format.md. */
static inline void node_patch_ledger(struct node *node, off_t offset, const void *data,
                                     size_t bytes)
{
    int fd = bbv_staging_file(&node->staging, bbv_ledger_name(destination_identity()).text, O_RDWR);
    assert_int_equal(pwrite(fd, data, bytes, offset), bytes);
    close(fd);
}

static inline void node_reboot(struct node *node)
{
    node_patch_ledger(node, 32, "old boot", 8);
    node_crash(node);
}

/* Lands what is pending, for a job that lives. */
static inline int node_land(const struct node *node)
{
    return bbv_drain(node->ledger, (struct bbv_landing){.outlet.fd = node->fd}, BBV_VOUCHED);
}

static inline int append_text(struct bbv_log *log, enum bbv_author author, int64_t offset,
                              const char *text)
{
    int64_t bytes = (int64_t)strlen(text);
    struct bbv_write write = {.buffer = {&BBV_LAYOUT_BYTES, (intptr_t)text},
                              .view = &BBV_LAYOUT_BYTES,
                              .origin = offset,
                              .bytes = bytes,
                              .span = {offset, offset + bytes}};
    return bbv_log_append(log, &write, author, 0);
}

/* Stages text in a log of its own. The destination must have been marked. */
static inline void node_stage(const struct node *node, int64_t offset, const char *text)
{
    struct bbv_log log;
    bbv_log_start(&log, node->ledger, BBV_LIMIT, false);
    assert_int_equal(append_text(&log, BBV_FORWARDED, offset, text), 0);
    bbv_log_close(&log);
}

/* Zeroes the last byte of data in a log, which ends with that record. */
static inline void damage_last_record(const struct bbv_log *log)
{
    int fd = log->files[0].fd;
    char page[BBV_PAGE];
    for (off_t at = lseek(fd, 0, SEEK_END) - BBV_PAGE; at >= 0; at -= BBV_PAGE) {
        assert_int_equal(pread(fd, page, sizeof page, at), sizeof page);
        for (off_t i = BBV_PAGE; i--;)
            if (page[i]) {
                assert_int_equal(pwrite(fd, "", 1, at + i), 1);
                return;
            }
    }
    fail();
}

static inline void assert_destination_is(const char *text)
{
    char found[1024] = "";
    assert_int_equal(pread(scratch.fd, found, sizeof found - 1, 0), strlen(text));
    assert_string_equal(found, text);
}

#endif
