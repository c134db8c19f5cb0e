find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_program(BBVIEW_TEST_PYTHON python3 HINTS /usr/bin REQUIRED DOC "A Python that has pytest")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
set(CMAKE_C_VISIBILITY_PRESET default)
include_directories(.)
# So far only MPICH implements the standard ABI.
string(REPLACE standard mpich mpi_kind ${mpi_abi})
if(mpi_abi STREQUAL standard)
  add_compile_definitions(MPI_File_c2f=MPI_File_toint MPI_File_f2c=MPI_File_fromint)
endif()

# The core's unit tests, under the sanitizers.
add_library(sanitized_core STATIC ${core_sources})
set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(sanitized_core PUBLIC ${sanitize} -O1)
target_compile_definitions(sanitized_core PUBLIC BBV_CHECKED)
target_link_options(sanitized_core PUBLIC ${sanitize})
target_link_libraries(sanitized_core PUBLIC bbview_flags PkgConfig::libuv)
file(GLOB units CONFIGURE_DEPENDS */test_*.c)
foreach(unit IN LISTS units)
  string(REGEX REPLACE ".*/([a-z]+)/test_([a-z_]+)\\.c" "\\1.\\2" name "${unit}")
  add_executable(${name} ${unit})
  target_link_libraries(${name} PRIVATE sanitized_core "${CMOCKA_LIBRARY}")
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
endforeach()

# The back end and the command once more, with system calls that fail on demand.
bbview_add_products("${CMAKE_CURRENT_BINARY_DIR}/faulty" faulty_library faulty_backend
  faulty_command)
file(STRINGS support/faults.c faults REGEX "^FAULT")
list(TRANSFORM faults REPLACE "^.* ([a-z0-9_]+), [^,]+, [A-Z]+\\)$" "LINKER:--wrap=\\1")
foreach(target faulty_backend faulty_command)
  target_sources(${target} PRIVATE support/faults.c)
  target_link_options(${target} PRIVATE ${faults})
endforeach()

function(mpi_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE MPI::MPI_C)
endfunction()

mpi_program(decode mpi/decode.c ../src/mpi/decode.c)
target_link_libraries(decode PRIVATE bbview_core)
mpi_program(model mpi/model.c mpi/model_access.c)
mpi_program(crash mpi/crash.c)
file(GLOB case_sources CONFIGURE_DEPENDS mpi/cases/*.c)
mpi_program(cases ${case_sources})
set_property(TARGET cases PROPERTY LINK_LIBRARIES bbview::bbview Threads::Threads)
add_executable(checkpoint ../docs/checkpoint.c)
target_link_libraries(checkpoint PRIVATE bbview::bbview)
add_library(tool MODULE programs/tool.c)
target_link_libraries(tool PRIVATE MPI::MPI_C)

# Programs on real libraries are built where those libraries are installed for this MPI. A test
# whose program is missing skips; BBVIEW_ALL_TESTS, which CI sets, makes that a failure instead.
option(BBVIEW_ALL_TESTS "Fail tests whose programs are not installed" OFF)
function(library_program name package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
  if(${name}_FOUND AND MPI_C_COMPILER MATCHES "^/usr/bin/")
    mpi_program(use_${name} programs/${name}.c)
    target_link_libraries(use_${name} PRIVATE PkgConfig::${name})
    # Debian's netcdf-mpi.pc does not name its own headers.
    target_include_directories(use_${name} SYSTEM PRIVATE "${${name}_PREFIX}/include")
  endif()
endfunction()
library_program(hdf5 hdf5-${mpi_kind})
if(mpi_kind STREQUAL openmpi)
  library_program(netcdf netcdf-mpi)
  library_program(pnetcdf pnetcdf)
endif()

string(REPLACE mpicc mpifort fortran_compiler "${MPI_C_COMPILER}")
string(REGEX REPLACE "mpicc(_abi)?" mpiexec launcher "${MPI_C_COMPILER}")
if(EXISTS "${fortran_compiler}")
  list(GET MPI_C_LIBRARIES 0 mpi_library)
  cmake_path(GET mpi_library PARENT_PATH mpi_directory)
  foreach(binding HEADER MODULE F08)
    add_custom_command(OUTPUT records_${binding} DEPENDS programs/records.F90
      COMMAND "${fortran_compiler}" -w -O -DUSE_${binding} -o records_${binding}
              "-Wl,-rpath,${mpi_directory}"
              "${CMAKE_CURRENT_SOURCE_DIR}/programs/records.F90")
    add_custom_target(fortran_${binding} ALL DEPENDS records_${binding})
  endforeach()
endif()

file(GLOB lists CONFIGURE_DEPENDS */programs.cmake)
foreach(list IN LISTS lists)
  include("${list}")
endforeach()

if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  add_subdirectory(fuzz)
endif()

file(GENERATE OUTPUT build.json CONTENT "{\"kind\": \"${mpi_kind}\", \"mpicc\": \"${MPI_C_COMPILER}\",
  \"launcher\": \"${launcher}\", \"all_tests\": $<BOOL:${BBVIEW_ALL_TESTS}>}\n")
file(GLOB suites CONFIGURE_DEPENDS */test_*.py)
foreach(suite IN LISTS suites)
  string(REGEX REPLACE ".*/([a-z]+)/test_([a-z_]+)\\.py" "\\1.\\2" name "${suite}")
  add_test(NAME ${name} COMMAND "${BBVIEW_TEST_PYTHON}" -B -m pytest -q -rs -p no:cacheprovider
    "${suite}" --build "${PROJECT_BINARY_DIR}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 400)
endforeach()
