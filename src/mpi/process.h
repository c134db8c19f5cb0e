/* What the library keeps for the whole process: its settings and its staging areas. */
#ifndef BBV_PROCESS_H
#define BBV_PROCESS_H

#include "agent/client.h"
#include "agent/visit.h"
#include "base/settings.h"

/* A staging directory in use. A process has one, unless it changes BBVIEW_DIR as it runs. */
struct bbv_area {
    struct bbv_area *next;
    struct bbv_staging staging;
    struct bbv_client agent;
    char dir[];
};

/* While this is 0, no POSIX call of this process can concern pending data. */
extern _Atomic int bbv_watching;

struct bbv_process {
    int64_t started_at;
    int id;
    uint32_t user;
    uint64_t pseudo_devices[2]; /* of /proc and /sys */
    /* Files that no handle of this process has open may be staged: by other ranks, or closed. */
    _Atomic bool has_peers, closed_files;
};

extern struct bbv_process bbv_process;

/* Comes before MPI starts, and so before any other rank of the job can have written a file. */
void bbv_process_start(void);
/* Whether a file may have changed since then. */
bool bbv_is_recent(const struct bbv_glance *glance);

/* Sets one of those two flags. */
void bbv_watch_for(_Atomic bool *flag);

/* The settings from the environment. If `speaks`, warns of bad ones that are new. */
struct bbv_settings bbv_process_settings(bool speaks);

/* Finds or opens an area. On its first opening, what dead jobs left there starts to land. */
int bbv_area_get(const char *dir, bool create, struct bbv_area **area);

/* bbv_visit_ledger() and bbv_visit_all(), in every area. */
int bbv_areas_visit(int fd, enum bbv_purpose purpose, int64_t *own);
void bbv_areas_visit_all(void);

/* Lets go of the areas, so that the agents can exit. No file may be open. */
void bbv_process_end(void);

#endif
