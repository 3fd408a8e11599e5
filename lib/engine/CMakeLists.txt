target_sources(manyfit PRIVATE backend.cpp blueprint.cpp engine.cpp network.cpp replicas.cpp self_check.cpp weighing.cpp)
add_subdirectory(cpu)
add_subdirectory(cuda)
