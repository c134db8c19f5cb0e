/* The MPI that runs may be older or newer than the headers that the back end was built with. */
#include "wrap.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#if MPI_VERSION >= 4
/* Datatypes are decoded with the large-count calls, which an MPI 3 lacks. The back end's references
 * to those two names end at the functions below. */
static __typeof__(PMPI_Type_get_envelope_c) *large_envelope;
static __typeof__(PMPI_Type_get_contents_c) *large_contents;

int PMPI_Type_get_envelope_c(MPI_Datatype datatype, MPI_Count *num_integers,
                             MPI_Count *num_addresses, MPI_Count *num_large_counts,
                             MPI_Count *num_datatypes, int *combiner)
{
    if (large_envelope)
        return large_envelope(datatype, num_integers, num_addresses, num_large_counts,
                              num_datatypes, combiner);
    int integers = 0;
    int addresses = 0;
    int datatypes = 0;
    int code = PMPI_Type_get_envelope(datatype, &integers, &addresses, &datatypes, combiner);
    *num_integers = integers;
    *num_addresses = addresses;
    *num_large_counts = 0;
    *num_datatypes = datatypes;
    return code;
}

int PMPI_Type_get_contents_c(MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
                             MPI_Count max_large_counts, MPI_Count max_datatypes,
                             int array_of_integers[], MPI_Aint array_of_addresses[],
                             MPI_Count array_of_large_counts[], MPI_Datatype array_of_datatypes[])
{
    if (large_contents)
        return large_contents(datatype, max_integers, max_addresses, max_large_counts,
                              max_datatypes, array_of_integers, array_of_addresses,
                              array_of_large_counts, array_of_datatypes);
    return PMPI_Type_get_contents(datatype, (int)max_integers, (int)max_addresses,
                                  (int)max_datatypes, array_of_integers, array_of_addresses,
                                  array_of_datatypes);
}
#endif

#ifdef OPEN_MPI
int bbv_open_mpi_version;
#endif

bool bbv_adapt_to(void *library)
{
#if MPI_VERSION >= 4
    large_envelope = dlsym(library, "PMPI_Type_get_envelope_c");
    large_contents = dlsym(library, "PMPI_Type_get_contents_c");
#endif
    bool open_mpi = dlsym(library, "ompi_mpi_comm_world");
#ifdef OPEN_MPI
    char text[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;
    PMPI_Get_library_version(text, &length);
    bbv_open_mpi_version = (int)strtol(text + strcspn(text, "0123456789"), NULL, 10);
    return open_mpi;
#else
    /* Open MPI 1.10 had the soname of MPICH's family. */
    return !open_mpi;
#endif
}
