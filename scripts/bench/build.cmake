set(bench "${CMAKE_CURRENT_LIST_DIR}")
add_library(bench_common OBJECT ${bench}/bench.c)
target_link_libraries(bench_common PUBLIC MPI::MPI_C)
add_executable(bbview-bench ${bench}/main.c ${bench}/patterns.c ${bench}/acts.c)
target_link_libraries(bbview-bench PRIVATE bench_common)
add_executable(bbview-copy-bench ${bench}/copy.c)
target_link_libraries(bbview-copy-bench PRIVATE bbview_core)

# The programs on real libraries are built where Debian has the library for this MPI.
function(bench_library name package)
  pkg_check_modules(bench_${name} QUIET IMPORTED_TARGET ${package})
  if(bench_${name}_FOUND)
    add_executable(bbview-bench-${name} ${bench}/loop.c ${bench}/${name}.c)
    target_link_libraries(bbview-bench-${name} PRIVATE bench_common PkgConfig::bench_${name})
    # Debian's netcdf-mpi.pc does not name its own headers.
    target_include_directories(bbview-bench-${name} SYSTEM PRIVATE
      "${bench_${name}_PREFIX}/include")
  endif()
endfunction()

if(BUILD_TESTING AND MPI_C_COMPILER MATCHES "^/usr/bin/")
  bench_library(hdf5 hdf5-${mpi_abi})
  if(mpi_abi STREQUAL openmpi)
    bench_library(netcdf netcdf-mpi)
    bench_library(pnetcdf pnetcdf)
    configure_file(${bench}/read_back.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bbview-bench-h5py
      COPYONLY)
  endif()
  string(REPLACE mpicc mpifort bench_compiler "${MPI_C_COMPILER}")
  find_program(BBVIEW_GFORTRAN gfortran)
  if(BBVIEW_GFORTRAN)
    set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bbview-bench-fortran)
    add_custom_command(OUTPUT ${program} DEPENDS ${bench}/read_back.f90
      COMMAND ${bench_compiler} -O -o ${program} ${bench}/read_back.f90)
    add_custom_target(bench_fortran ALL DEPENDS ${program})
  endif()
endif()
