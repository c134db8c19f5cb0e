/* What the wrappers call, one function for each kind of MPI or POSIX call. */
#ifndef BBV_ENTRY_H
#define BBV_ENTRY_H

#include "base/descriptor.h"
#include "mpi/calls.h"

#include <stdint.h>

enum bbv_direction {
    BBV_READ,
    BBV_WRITE,
};

enum bbv_pointer {
    BBV_EXPLICIT,
    BBV_INDIVIDUAL,
    BBV_SHARED,
};

enum bbv_scope {
    BBV_ALONE,
    BBV_TOGETHER,
};

enum bbv_form {
    BBV_BLOCKING,
    BBV_NONBLOCKING,
    BBV_SPLIT,
};

/* Any call that reads or writes. */
struct bbv_access {
    enum bbv_direction direction;
    enum bbv_pointer pointer;
    enum bbv_scope scope;
    enum bbv_form form;
    bool large; /* it came through a _c entry point */
    MPI_Offset at;
    const void *buf;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Status *status;
    MPI_Request *request;
};

int bbv_access(MPI_File handle, const struct bbv_access *access);
/* Ends a split collective that ran at its beginning; false if it is MPI's to end. */
bool bbv_end_split(MPI_File handle, MPI_Status *status);

int bbv_open(MPI_Comm comm, const char *name, int amode, MPI_Info info, MPI_File *handle);
int bbv_get_info(MPI_File handle, MPI_Info *info);
int bbv_close(MPI_File *handle);
int bbv_sync(MPI_File handle);
int bbv_delete(const char *name, MPI_Info info);

int bbv_set_view(MPI_File handle, MPI_Offset displacement, MPI_Datatype etype,
                 MPI_Datatype filetype, const char *representation, MPI_Info info);
int bbv_get_view(MPI_File handle, MPI_Offset *displacement, MPI_Datatype *etype,
                 MPI_Datatype *filetype, char *representation);
int bbv_seek(MPI_File handle, MPI_Offset offset, int whence);
int bbv_seek_shared(MPI_File handle, MPI_Offset offset, int whence);
int bbv_get_position(MPI_File handle, MPI_Offset *position);
int bbv_get_byte_offset(MPI_File handle, MPI_Offset position, MPI_Offset *offset);

int bbv_get_size(MPI_File handle, MPI_Offset *size);
int bbv_resize(MPI_File handle, MPI_Offset size, bool preallocate);
int bbv_set_atomicity(MPI_File handle, int atomic);

/* After MPI or a session has started, and in place of their ends. */
void bbv_started(bool world);
int bbv_finalize(void);
int bbv_session_finalize(MPI_Session *session);
/* Before MPI_Abort ends the job. */
void bbv_land_before_death(void);

enum bbv_intent {
    BBV_USES,     /* the file's bytes or size */
    BBV_MOVES,    /* the name, which may be a directory's */
    BBV_DESTROYS, /* the bytes, so a failure to land them is no failure */
    BBV_UNLINKS,  /* the name, and with the last name the bytes */
};

/* The ways in for POSIX calls, which concern the library only while `bbv_watching` is not 0.
 * They are async-signal-safe, and leave errno alone unless the call must fail. */

/* Before a call that changes a file or its name. False if the call must fail. */
bool bbv_settle_path(int directory, const char *path, enum bbv_intent intent);
/* After a call has opened a file. False if it must be closed again and the call must fail. */
bool bbv_settle_descriptor(int fd);

/* After a stat call: 0 if its answer stands, 1 if it must be made again, -1 if it must fail. */
int bbv_settle_sighting(int directory, const char *path, const struct bbv_glance *seen);
/* Before a call that may create a file: mode bits that it is to have besides. */
unsigned bbv_mode_to_add(const char *path);

/* For include/bbview.h. */
struct bbview_counters;
int bbv_flush(MPI_File handle);
int bbv_wait(const char *path);
int bbv_get_counters(MPI_File handle, struct bbview_counters *counters);

#endif
