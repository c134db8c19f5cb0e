/* libbbview: a burst buffer for MPI-IO.
 *
 * A program needs none of this: preloading or linking the library is enough. These calls are for
 * programs that want to choose when data lands. Link with -lbbview, ahead of MPI.
 *
 *     MPI_File_write_all(fh, field, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
 *     MPI_File_close(&fh);            // in burst mode this does not wait
 *     compute();
 *     if (bbview_wait("step-0042.ckpt") == MPI_SUCCESS)
 *         remove("step-0041.ckpt");   // the new checkpoint is whole
 *
 * Each call returns MPI_SUCCESS or an MPI error class, and may be made from any thread that may
 * make MPI calls. */
#ifndef BBVIEW_H
#define BBVIEW_H

#include <mpi.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the calling rank has done through one handle. */
struct bbview_counters {
    int64_t bytes_staged;
    int64_t bytes_direct; /* the part of bytes_staged that went through O_DIRECT */
    int64_t bytes_passed; /* written through MPI, without staging */
    int64_t flushes;
    int64_t bytes_pending; /* of the file on this node, from all of its ranks and handles */
};

/* The library's version, such as "1.2.3". */
const char *bbview_version(void);

/* Lands all that is staged for an open file, in any mode, without waiting for the destination's
 * disks as MPI_File_sync does. Collective. A failure also goes to the file's error handler. */
int bbview_flush(MPI_File fh);

/* Returns when a closed file is complete at its destination, whichever nodes hold its data.
 * With NULL, waits for this node's part of every file that the calling rank has closed.
 * Not collective. */
int bbview_wait(const char *path);

/* Not collective. */
int bbview_get_counters(MPI_File fh, struct bbview_counters *counters);

#ifdef __cplusplus
}
#endif

#endif
