/* Memory. Whatever a wrapped POSIX call can reach takes pages, because the program may be in
 * malloc when its signal handler makes the call. */
#ifndef BBV_MEMORY_H
#define BBV_MEMORY_H

#include "base/base.h"

/* Zeroed pages, huge ones if there are enough. They are freed, and grown, by their size. */
void *bbv_pages(int64_t bytes);
void bbv_pages_free(void *pages, int64_t bytes);
/* Returns the new place, or NULL with the old pages untouched. */
void *bbv_pages_grow(void *pages, int64_t bytes, int64_t larger);

/* Page-aligned memory from the heap, huge likewise; free() releases it. */
void *bbv_allocate(int64_t bytes);

/* How much more memory this process may expect to get, under its control groups' limits. */
int64_t bbv_available_memory(void);

#endif
