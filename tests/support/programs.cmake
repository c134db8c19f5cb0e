add_library(mock MODULE support/mock.c)
target_link_libraries(mock PRIVATE ${CMAKE_DL_LIBS})
