mpi_program(simulation slurm/simulation.c)
target_include_directories(simulation PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(simulation PRIVATE ${CMAKE_DL_LIBS})
