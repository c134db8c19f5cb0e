/* Introduces the agents of a file's nodes to each other, so that each node can recall the rest. */
#ifndef BBV_LINK_H
#define BBV_LINK_H

#include "mpi/file.h"

/* Collective. Fails on every rank unless each node has reached the agent of the next. */
int bbv_link_nodes(struct bbv_file *file);

#endif
