cmake_minimum_required(VERSION 3.20)
project(bbview VERSION 0.2.0 DESCRIPTION "A burst buffer for MPI-IO" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed, under the prefix")
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
include(GNUInstallDirs)
include(CTest)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
# Any other model may allocate a thread's variables on first use, which can be in a signal handler.
add_compile_options(-Wall -Wextra -ftls-model=initial-exec -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)
option(BBVIEW_WERROR "Treat warnings as errors" OFF)
if(BBVIEW_WERROR)
  add_compile_options(-Werror)
endif()

find_package(MPI 3.1 REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# The build tree is laid out like an installed one, because the library and the command find each
# other by relative paths.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR}")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}")
file(RELATIVE_PATH bin_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_BINDIR}")
file(RELATIVE_PATH lib_from_bin "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")

add_library(bbview_flags INTERFACE)
target_include_directories(bbview_flags INTERFACE src include wrappers)
target_include_directories(bbview_flags SYSTEM INTERFACE "${XXHASH_INCLUDE_DIR}"
  ${jansson_INCLUDE_DIRS} ${libuv_INCLUDE_DIRS})
target_compile_definitions(bbview_flags INTERFACE BBV_VERSION="${PROJECT_VERSION}"
  BBV_BIN_FROM_LIB="${bin_from_lib}" BBV_LIB_FROM_BIN="${lib_from_bin}")
target_link_libraries(bbview_flags INTERFACE Threads::Threads)
option(BBVIEW_CHECKED "Trap on a broken contract; for tests, never for a release" OFF)
if(BBVIEW_CHECKED)
  target_compile_definitions(bbview_flags INTERFACE BBV_CHECKED)
endif()

foreach(room base layout store land order recovery agent mpi cli)
  file(GLOB ${room}_sources CONFIGURE_DEPENDS "src/${room}/*.c")
endforeach()
set(core_sources ${base_sources} ${layout_sources} ${store_sources} ${land_sources}
  ${order_sources} ${recovery_sources} ${agent_sources})
file(GLOB front_sources CONFIGURE_DEPENDS wrappers/*.c)
file(GLOB backend_sources CONFIGURE_DEPENDS wrappers/backend/*.c)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(src/store/checksum_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

add_library(bbview_core STATIC ${core_sources})
add_library(bbview_front OBJECT ${front_sources})
add_library(bbview_mpi OBJECT ${mpi_sources} ${backend_sources})
add_library(bbview_cli OBJECT ${cli_sources} wrappers/choice.c wrappers/scope.c)
target_link_libraries(bbview_core PUBLIC bbview_flags)
target_compile_options(bbview_core PRIVATE -Wconversion)
foreach(target bbview_front bbview_mpi bbview_cli)
  # Only the objects of these are linked, so they take MPI's headers and not its libraries.
  target_link_libraries(${target} PUBLIC bbview_flags MPI::MPI_C)
  target_compile_options(${target} PRIVATE -Wconversion)
endforeach()

include(wrappers/backend/name.cmake)

function(bbview_add_library target kind objects exports)
  add_library(${target} ${kind} $<TARGET_OBJECTS:${objects}>)
  target_link_libraries(${target} PRIVATE bbview_core ${CMAKE_DL_LIBS})
  set(exports "${PROJECT_SOURCE_DIR}/${exports}")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete
    LINKER:-z,now)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS "${exports}")
endfunction()

# The tests link the products once more, under another root, with their system calls made to fail.
function(bbview_add_products root library backend command)
  bbview_add_library(${library} SHARED bbview_front wrappers/exports.map)
  # Collecting garbage would remove the unused symbol of wrappers/mpi.c.
  target_link_options(${library} PRIVATE LINKER:-z,defs LINKER:--no-gc-sections)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME bbview
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY "${root}/${CMAKE_INSTALL_LIBDIR}")
  bbview_add_library(${backend} MODULE bbview_mpi wrappers/backend/exports.map)
  set_target_properties(${backend} PROPERTIES PREFIX "" OUTPUT_NAME ${backend_name}
    LIBRARY_OUTPUT_DIRECTORY "${root}/${CMAKE_INSTALL_LIBDIR}/bbview")
  add_executable(${command} $<TARGET_OBJECTS:bbview_cli>)
  target_link_libraries(${command} PRIVATE bbview_core PkgConfig::jansson PkgConfig::libuv
    ${CMAKE_DL_LIBS})
  set_target_properties(${command} PROPERTIES OUTPUT_NAME bbview INSTALL_RPATH_USE_LINK_PATH ON
    RUNTIME_OUTPUT_DIRECTORY "${root}/${CMAKE_INSTALL_BINDIR}")
  add_dependencies(${library} ${backend} ${command})
endfunction()

bbview_add_products("${PROJECT_BINARY_DIR}" bbview bbview_backend bbview_command)
add_library(bbview::bbview ALIAS bbview)
target_include_directories(bbview INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(bbview INTERFACE MPI::MPI_C)
# A linker that drops unused libraries must keep this one in a program that only calls MPI.
target_link_options(bbview INTERFACE LINKER:--no-as-needed)

include(scripts/bench/build.cmake)

file(GLOB parts CONFIGURE_DEPENDS src/*/build.cmake)
foreach(part IN LISTS parts)
  include("${part}")
endforeach()

include(scripts/packaging/install.cmake)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
