target_sources(manyfit PRIVATE limits.cpp memory.cpp names.cpp parallel.cpp workers.cpp)
