# The SPANK plugin. Slurm's own functions are resolved in the program that loads it.
find_path(SPANK_INCLUDE_DIR slurm/spank.h DOC "Where Slurm's headers are, to build its plugin")
if(SPANK_INCLUDE_DIR)
  file(GLOB slurm_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.c")
  add_library(bbview_spank MODULE ${slurm_sources})
  target_include_directories(bbview_spank SYSTEM PRIVATE "${SPANK_INCLUDE_DIR}")
  target_compile_options(bbview_spank PRIVATE -Wconversion)
  target_link_libraries(bbview_spank PRIVATE bbview_core ${CMAKE_DL_LIBS})
  set_target_properties(bbview_spank PROPERTIES PREFIX "" OUTPUT_NAME spank
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/bbview")
  install(TARGETS bbview_spank LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/bbview")
else()
  message(STATUS "slurm/spank.h was not found, so the Slurm plugin is not built")
endif()
