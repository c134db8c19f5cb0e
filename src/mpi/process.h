/* What the library keeps for the whole process: its staging areas, and the files that were closed
 * before they had landed. */
#ifndef BBV_PROCESS_H
#define BBV_PROCESS_H

#include "agent/client.h"
#include "base/settings.h"

/* A staging directory in use. A process has one, unless it changes BBVIEW_DIR as it runs. */
struct bbv_area {
    struct bbv_area *next;
    struct bbv_staging staging;
    struct bbv_agent_link agent;
    char dir[];
};

/* While this is 0, no POSIX call of this process can concern pending data. */
extern _Atomic int bbv_watching;

/* The settings from the environment. If `speaks`, warns of bad ones that are new. */
struct bbv_settings bbv_process_settings(bool speaks);

/* Finds or opens an area. On its first opening, what dead jobs left there starts to land. */
int bbv_area_get(const char *dir, bool create, struct bbv_area **area);

/* From now on, files that no handle of this process has open may be incomplete. */
void bbv_watch_closed_files(void);
bool bbv_watches_closed_files(void);

/* Settles a file through every area; see bbv_settle_file(). */
int bbv_areas_settle(struct bbv_identity identity, bool doomed);

/* Remembers a file that was closed with data pending, and later waits for all such. */
int bbv_linger(struct bbv_area *area, const struct bbv_ledger *ledger, bool awaited_at_end);
int bbv_await_lingering(bool at_end);

/* Lets go of the areas, so that the agents can exit. No file may be open. */
void bbv_process_end(void);

#endif
