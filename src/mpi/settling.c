#include "mpi/settling.h"

#include "agent/settle.h"

static int settle_managed(struct bbv_file *file, struct bbv_span span, bool read)
{
    struct bbv_ledger *ledger = file->own.ledger;
    if (!bbv_may_be_due(ledger))
        return BBV_NOTHING_DUE;
    int fd = bbv_file_fd(file);
    int settled = bbv_settle(ledger, fd, span, read);
    if (settled != BBV_ASKED || __atomic_sub_fetch(&file->own.ask_credit, 1, __ATOMIC_RELAXED) > 0)
        return settled;
    file->own.ask_credit = BBV_ASKS_AT_FIRST;
    return bbv_settle_unordered(ledger, fd);
}

int bbv_settle_alone(struct bbv_file *file, struct bbv_span span, enum bbv_cause cause, bool sieves)
{
    int settled = BBV_NOTHING_DUE;
    if (file->agreed.managed)
        settled = settle_managed(file, span, cause == BBV_BY_READ || sieves);
    else if (bbv_file_fd(file) >= 0 &&
             (settled = bbv_areas_visit(bbv_file_fd(file), BBV_TO_LOOK, &(int64_t){0})) > 0)
        settled = BBV_LANDED;
    bool landed = settled == BBV_LANDED;
    if (landed || cause == BBV_BY_READ)
        bbv_file_note_flush(file, landed ? BBV_EVERYTHING : span, cause, landed);
    return settled < 0 ? settled : 0;
}
