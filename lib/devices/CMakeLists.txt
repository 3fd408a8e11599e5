target_sources(manyfit PRIVATE heartbeat.cpp joining.cpp launcher.cpp mpi_library.cpp node_quota.cpp world.cpp)
target_link_libraries(manyfit PRIVATE ${CMAKE_DL_LIBS})
