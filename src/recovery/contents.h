/* Within a lease, the modification time cannot tell the job's last write from a stranger's. The
 * contents can: until it has landed, a staged byte's place holds that byte or what was there
 * before. Both functions need the writer's lock, and go by the cut as it is. */
#ifndef BBV_CONTENTS_H
#define BBV_CONTENTS_H

#include "store/ledger.h"

/* Notes what is there now. It reads the file only if most of the cut overwrites it. */
void bbv_contents_note(struct bbv_ledger *ledger, int fd);
/* Whether someone else has written to those places since. */
bool bbv_contents_changed(struct bbv_ledger *ledger, int fd);

#endif
