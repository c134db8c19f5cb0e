/* Preloaded behind the library, to fail the MPI calls that it makes as fault_plan.h says. */
#include "fault_plan.h"

#include <dlfcn.h>
#include <mpi.h>

/* MPI's calls to itself are left alone. */
static bool fails(const char *name, const void *caller)
{
    Dl_info object;
    return !strcmp(plan.what, name) && dladdr(caller, &object) &&
           strstr(object.dli_fname, "/bbview/backend-") && plan_in_force() &&
           plan_strikes(name, -1);
}

#define FAILS(name) fails("MPI_" #name, __builtin_return_address(0))
#define REAL(name) ((__typeof__(PMPI_##name) *)dlsym(RTLD_NEXT, "PMPI_" #name))

/* A communication call that fails has done nothing. */
#define COMMUNICATION(name, parameters, arguments)                                                 \
    int PMPI_##name parameters                                                                     \
    {                                                                                              \
        return FAILS(name) ? MPI_ERR_OTHER : REAL(name) arguments;                                 \
    }

COMMUNICATION(Isend,
              (const void *buf, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request *request),
              (buf, count, type, to, tag, comm, request))
COMMUNICATION(Irecv,
              (void *buf, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
               MPI_Request *request),
              (buf, count, type, from, tag, comm, request))
COMMUNICATION(Test, (MPI_Request * request, int *done, MPI_Status *status), (request, done, status))
COMMUNICATION(Iallreduce,
              (const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
               MPI_Request *request),
              (in, out, count, type, op, comm, request))
COMMUNICATION(Allgather,
              (const void *in, int count, MPI_Datatype type, void *out, int out_count,
               MPI_Datatype out_type, MPI_Comm comm),
              (in, count, type, out, out_count, out_type, comm))
COMMUNICATION(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *made), (comm, group, made))

/* A file call that fails has still met the other ranks, but has not done what was asked. */
#define WRITE(name)                                                                                \
    int PMPI_##name(MPI_File file, MPI_Offset at, const void *buf, int count, MPI_Datatype type,   \
                    MPI_Status *status)                                                            \
    {                                                                                              \
        bool failed = FAILS(name);                                                                 \
        int code = REAL(name)(file, at, buf, failed ? 0 : count, type, status);                    \
        return failed ? MPI_ERR_IO : code;                                                         \
    }

WRITE(File_write_at)
WRITE(File_write_at_all)

int PMPI_File_set_view(MPI_File file, MPI_Offset displacement, MPI_Datatype etype,
                       MPI_Datatype filetype, const char *representation, MPI_Info info)
{
    bool failed = FAILS(File_set_view);
    int code = REAL(File_set_view)(file, displacement + (failed ? 8 : 0), etype, filetype,
                                   representation, info);
    return failed ? MPI_ERR_IO : code;
}
