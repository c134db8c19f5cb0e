# Sets mpi_abi and backend_name from the MPI's soname, by the table in wrappers/choice.c.

foreach(library IN LISTS MPI_C_LIBRARIES)
  execute_process(COMMAND "${CMAKE_NM}" -D --defined-only "${library}" OUTPUT_VARIABLE symbols
    ERROR_QUIET)
  if(NOT mpi_abi AND symbols MATCHES " PMPI_Type_get_envelope[@\n]")
    execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${library}" OUTPUT_VARIABLE headers)
    cmake_path(GET library FILENAME mpi_abi)
    if(headers MATCHES "SONAME +([^\n]+)")
      set(mpi_abi "${CMAKE_MATCH_1}")
    endif()
  endif()
endforeach()
if(NOT mpi_abi)
  message(FATAL_ERROR "Found no shared MPI library among \"${MPI_C_LIBRARIES}\". "
    "Name the MPI's own wrapper with -DMPI_C_COMPILER=mpicc.")
endif()

file(STRINGS "${PROJECT_SOURCE_DIR}/wrappers/choice.c" abis REGEX "^    {\"[a-z]+\", \"\\^")
foreach(abi IN LISTS abis)
  string(REGEX REPLACE ".*\"(.+)\", \"(.+)\".*" "\\1;\\2" abi "${abi}")
  list(POP_FRONT abi name sonames)
  if(mpi_abi MATCHES "${sonames}")
    set(mpi_abi ${name})
  endif()
endforeach()

# Builds for one ABI and one version of the standard can stand in for each other.
set(backend_name backend-${mpi_abi}-${MPI_C_VERSION})
