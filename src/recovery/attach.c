#include "recovery/attach.h"

#include "recovery/drain.h"
#include "recovery/marker.h"
#include "store/sharing.h"

#include <fcntl.h>
#include <unistd.h>

/* The earlier job's counts and group died with it, and its agent must let go. */
static int make_way(struct bbv_ledger *ledger, int fd, int *failure)
{
    struct bbv_recovery recovery = {.landing.durably =
                                        bbv_ledger_has_other(ledger, BBV_AGENT) <= 0};
    if ((*failure = bbv_recover_onto(ledger, fd, recovery)))
        bbv_warn_kept(ledger, *failure);
    if (!*failure) {
        int retired = bbv_retire_at_gate(ledger, fd);
        return retired < 0 ? retired : -ESTALE;
    }
    if (*failure != BBV_DOUBT)
        return *failure;
    *failure = 0;
    bbv_ledger_supersede(ledger);
    int error = bbv_marker_remove(fd, bbv_marker_id(ledger));
    return bbv_first_error(error ? error : bbv_ledger_set_aside(ledger), -ESTALE);
}

/* With the gate held and no holder. -ESTALE if the ledger has made way for a fresh one. */
static int inherit(struct bbv_ledger *ledger, int fd, int *failure)
{
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    if (!facts.path[0] && !facts.holders && !facts.retired)
        return 0;
    /* A group's marker is locked through a descriptor that can write. */
    int writable = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? bbv_reopen_to_write(fd) : -1;
    int error = make_way(ledger, writable < 0 ? fd : writable, failure);
    if (writable >= 0)
        close(writable);
    return error;
}

static int join(struct bbv_ledger *ledger, int fd, int *failure)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, true);
    if (error)
        return error;
    int held = bbv_ledger_named(ledger) ? bbv_ledger_has_other(ledger, BBV_HOLDER) : -ESTALE;
    error = held < 0 ? held : held ? 0 : inherit(ledger, fd, failure);
    error = error ? error : bbv_ledger_announce(ledger, BBV_HOLDER, true);
    bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    return error;
}

int bbv_attach(struct bbv_ledger **ledger, struct bbv_staging *staging,
               struct bbv_identity identity, int fd, int *failure)
{
    *failure = 0;
    /* Each turn means that someone removed the ledger in between, which does not go on. */
    int error = -ESTALE;
    for (int turn = 0; error == -ESTALE && turn < 1000; turn++) {
        error = bbv_ledger_open(ledger, staging, bbv_ledger_name(identity).text, &identity);
        if (!error && (error = join(*ledger, fd, failure))) {
            bbv_ledger_close(*ledger);
            *ledger = NULL;
        }
    }
    return error;
}

void bbv_detach(struct bbv_ledger *ledger, int fd)
{
    bool gate = !bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, true);
    bbv_ledger_announce(ledger, BBV_HOLDER, false);
    /* A home must stay for what the other nodes have yet to forward. */
    if (gate && fd >= 0 && !bbv_ledger_sharing(ledger).holding)
        bbv_retire_at_gate(ledger, fd);
    if (gate)
        bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    bbv_ledger_close(ledger);
}
