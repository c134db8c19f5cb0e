/* The file view. */
#ifndef BBV_VIEW_H
#define BBV_VIEW_H

#include "mpi/file.h"

struct bbv_view bbv_default_view(void);
void bbv_view_release(struct bbv_view *view);

#endif
