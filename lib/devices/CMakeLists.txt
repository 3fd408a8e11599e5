target_sources(manyfit PRIVATE mpi_library.cpp world.cpp)
target_link_libraries(manyfit PRIVATE ${CMAKE_DL_LIBS})
