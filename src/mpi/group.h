/* The ranks that stage a file across nodes: how they start, and start again after a stop. */
#ifndef BBV_GROUP_H
#define BBV_GROUP_H

#include "mpi/file.h"

/* Sees to it that a live agent watches the file, which costs nothing while all is well. `afresh`
 * finds out for certain. Needs the file's mutex, or no other thread. */
int bbv_file_attend(struct bbv_file *file, bool afresh);

/* Whether the group must be resumed before it stages, as far as this node knows. */
bool bbv_group_at_rest(const struct bbv_file *file);
/* Collective. Introduces the agents, marks the file and lets the nodes stage, or says why not. */
enum bbv_reason bbv_group_activate(struct bbv_file *file);

#endif
