/* Other tools that stand in front of MPI, such as Darshan. */
#ifndef BBV_TOOLS_H
#define BBV_TOOLS_H

#include "backend.h"

/* Comes before the other two, once. */
void bbv_find_tools(const struct bbv_behind *behind);

/* Whether this thread is inside a tool's MPI_Finalize, where tools write their own logs. */
bool bbv_tool_is_finalizing(void);

/* Darshan goes from its wrappers straight to the next library, so it has to come before this one.
 */
bool bbv_darshan_is_behind(void);

#endif
