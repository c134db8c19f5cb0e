/* Which back end an MPI library gets. libbbview.so acts on the answer, and bbview reports it. */
#ifndef BBV_CHOICE_H
#define BBV_CHOICE_H

#include "backend.h"

#include <dirent.h>
#include <limits.h>

/* A back end is the file bbview/backend-ABI-VERSION.so beside libbbview.so. */
#define BBV_BACKEND_PREFIX "backend-"

/* Lists the back ends in a directory, oldest first within an ABI, as scandir() does. */
int bbv_list_backends(const char *dir, struct dirent ***entries);
bool bbv_backend_is_for(const char *file, const char *abi);

/* The MPI library that a search from `scope`, a handle for dlsym(), finds first. It is opened, and
 * never to be closed. NULL if there is none. */
void *bbv_mpi_library(void *scope);

/* Finds the calls that a search from `scope` leads to. */
void bbv_look_behind(struct bbv_behind *behind, void *scope, void *library);

struct bbv_choice {
    const char *soname, *abi;
    const struct bbv_backend *backend; /* loaded and attached, or NULL */
    char text[PATH_MAX + NAME_MAX];    /* its path, or why there is none */
};

/* Takes the newest of the back ends in `dir` that fits. */
void bbv_choose(struct bbv_choice *choice, const char *dir, const struct bbv_behind *behind);

#endif
