# What is installed, and how it is packaged.

include(CMakePackageConfigHelpers)
set(here "${CMAKE_CURRENT_LIST_DIR}")
set(made "${PROJECT_BINARY_DIR}/packaging")

# Builds for several MPIs share a prefix. Each keeps a copy of the library under its MPI's soname,
# where `bbview run` looks for it.
foreach(library IN LISTS MPI_C_LIBRARIES)
  if(NOT mpi_soname AND library MATCHES "/libmpi[^/]*$")
    execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${library}" OUTPUT_VARIABLE headers)
    string(REGEX MATCH "SONAME +([^\n]+)" _ "${headers}")
    set(mpi_soname "${CMAKE_MATCH_1}")
  endif()
endforeach()
if(NOT mpi_soname)
  set(mpi_soname libmpi)
endif()
set(kept "${CMAKE_INSTALL_LIBDIR}/bbview/${mpi_soname}")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/${kept}")
file(CREATE_LINK ../../libbbview.so "${PROJECT_BINARY_DIR}/${kept}/libbbview.so" SYMBOLIC)

install(TARGETS bbview EXPORT bbview)
install(TARGETS bbview LIBRARY DESTINATION "${kept}")
install(TARGETS bbview_command)
install(FILES include/bbview.h TYPE INCLUDE)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC PATTERN man EXCLUDE)
install(DIRECTORY docs/man/ TYPE MAN)

set(cmake_dir "${CMAKE_INSTALL_LIBDIR}/cmake/bbview")
install(EXPORT bbview NAMESPACE bbview:: FILE bbviewTargets.cmake DESTINATION "${cmake_dir}")
configure_package_config_file("${here}/bbviewConfig.cmake.in" "${made}/bbviewConfig.cmake"
  INSTALL_DESTINATION "${cmake_dir}")
write_basic_package_version_file("${made}/bbviewConfigVersion.cmake" COMPATIBILITY SameMajorVersion)
install(FILES "${made}/bbviewConfig.cmake" "${made}/bbviewConfigVersion.cmake"
  DESTINATION "${cmake_dir}")

file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${here}/bbview.pc.in" "${made}/bbview.pc" @ONLY)
install(FILES "${made}/bbview.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
configure_file("${here}/modulefile.in" "${made}/modulefile" @ONLY)
install(FILES "${made}/modulefile" RENAME ${PROJECT_VERSION}
  DESTINATION "${CMAKE_INSTALL_DATADIR}/modulefiles/bbview")

if(mpi_soname MATCHES "mpich|\\.so\\.12$")
  set(mpi_kind mpich)
else()
  set(mpi_kind openmpi)
endif()
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME bbview-${mpi_kind})
set(CPACK_PACKAGE_CONTACT "The libbbview maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# The packages for two MPIs install side by side; the later one owns the files that they share.
set(CPACK_DEBIAN_PACKAGE_PROVIDES bbview)
set(CPACK_DEBIAN_PACKAGE_REPLACES "bbview-mpich, bbview-openmpi")
include(CPack)
