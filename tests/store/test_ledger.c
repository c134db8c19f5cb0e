/* Opening ledgers of other versions. cli/test_recovery.py drains one that version 1 really wrote.
 */
#include "store/inside.h"
#include "support/node.h"

/* Makes the ledger as version 1 left it after a failed landing. */
static void make_version_1(struct node *node)
{
    static const char PROBLEM[] = "No space left on device";
    struct bbv_ledger_file *file = node->ledger->file;
    file->version = 1;
    file->error = ENOSPC;
    node_patch_ledger(node, 176, PROBLEM, sizeof PROBLEM);
    memset(file->live, 0xff, sizeof file->live);
    for (int64_t i = 0; i < file->slot_count; i++)
        file->slots[i].writer = 0;
}

static void stage_in_two_logs(struct node *node)
{
    node_start(node, 0);
    assert_int_equal(bbv_mark_open(node->ledger, node->fd, false), 0);
    node_stage(node, 0, "version 0");
    node_stage(node, 8, "1");
}

static void version_1_is_migrated_and_lands_whole(void **state)
{
    (void)state;
    struct node node;
    stage_in_two_logs(&node);
    struct bbv_stamp stamp = bbv_ledger_stamp(node.ledger);
    make_version_1(&node);
    node_crash(&node);

    assert_int_equal(node.ledger->file->version, BBV_FORMAT_VERSION);
    assert_memory_equal(&node.ledger->file->stamp, &stamp, sizeof stamp);
    assert_false(node.ledger->file->rebooted);
    assert_int_equal(bbv_ledger_facts(node.ledger).error, -ENOSPC);
    assert_true(bbv_ledger_pending(node.ledger, (struct bbv_span){8, 9}).touches);
    assert_int_equal(bbv_recover(node.ledger, (struct bbv_recovery){0}), 0);
    assert_destination_is("version 1");
    assert_false(bbv_ledger_named(node.ledger));
    node_end(&node);
}

static void a_migration_does_not_hide_a_reboot(void **state)
{
    (void)state;
    struct node node;
    stage_in_two_logs(&node);
    make_version_1(&node);
    node_reboot(&node);
    assert_true(node.ledger->file->rebooted);
    assert_int_equal(bbv_recover(node.ledger, (struct bbv_recovery){0}), 0);
    assert_destination_is("version 1");
    node_end(&node);
}

static void assert_refused_untouched(struct node *node, int error)
{
    static char before[offsetof(struct bbv_ledger_file, slots[2])];
    struct bbv_ledger *second;
    memcpy(before, node->ledger->file, sizeof before);
    assert_int_equal(bbv_ledger_open(&second, &node->staging, node->ledger->name.text, NULL),
                     error);
    assert_memory_equal(node->ledger->file, before, sizeof before);
}

static void a_version_in_use_or_unknown_is_left_untouched(void **state)
{
    (void)state;
    struct node node;
    stage_in_two_logs(&node);
    make_version_1(&node);
    assert_refused_untouched(&node, -EPROTONOSUPPORT);
    assert_int_equal(bbv_ledger_announce(node.ledger, BBV_AGENT, true), 0);
    assert_int_equal(bbv_ledger_announce(node.ledger, BBV_HOLDER, false), 0);
    assert_refused_untouched(&node, -EPROTONOSUPPORT);

    assert_int_equal(bbv_ledger_announce(node.ledger, BBV_AGENT, false), 0);
    node.ledger->file->slots[1].tail = -8;
    assert_refused_untouched(&node, -EBADMSG);
    node.ledger->file->version = BBV_FORMAT_VERSION + 1;
    assert_refused_untouched(&node, -EPROTONOSUPPORT);
    node_end(&node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRATCH_TEST(version_1_is_migrated_and_lands_whole),
                                       SCRATCH_TEST(a_migration_does_not_hide_a_reboot),
                                       SCRATCH_TEST(a_version_in_use_or_unknown_is_left_untouched)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
