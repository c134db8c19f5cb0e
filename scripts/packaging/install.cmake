# What is installed, and how it is packaged.

include(CMakePackageConfigHelpers)
set(here "${CMAKE_CURRENT_LIST_DIR}")
set(made "${PROJECT_BINARY_DIR}/packaging")

# All but the back end is the same whatever the MPI, so builds for several MPIs share a prefix.
install(TARGETS bbview_backend DESTINATION "${CMAKE_INSTALL_LIBDIR}/bbview" COMPONENT backend)

install(TARGETS bbview EXPORT bbview)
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
file(WRITE "${made}/${backend_name}.cmake" "list(APPEND _bbview_compilers [[${MPI_C_COMPILER}]])\n")
install(FILES "${made}/${backend_name}.cmake" DESTINATION "${cmake_dir}" COMPONENT backend)

file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${here}/bbview.pc.in" "${made}/bbview.pc" @ONLY)
install(FILES "${made}/bbview.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
configure_file("${here}/modulefile.in" "${made}/modulefile" @ONLY)
install(FILES "${made}/modulefile" RENAME ${PROJECT_VERSION}
  DESTINATION "${CMAKE_INSTALL_DATADIR}/modulefiles/bbview")

# The archive holds everything. Of the two .deb files, the back end's needs the main one.
set(CPACK_GENERATOR TGZ DEB)
string(REPLACE _ - backend_package "bbview-${mpi_abi}")
set(CPACK_PACKAGE_NAME ${backend_package})
set(CPACK_PACKAGE_CONTACT "The libbbview maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME bbview)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The library and the command, for any MPI.")
set(CPACK_DEBIAN_BACKEND_PACKAGE_NAME ${backend_package})
set(CPACK_DEBIAN_BACKEND_DESCRIPTION "The back end for the ABI ${mpi_abi}.")
set(CPACK_DEBIAN_BACKEND_PACKAGE_DEPENDS "bbview (= ${PROJECT_VERSION})")
include(CPack)
