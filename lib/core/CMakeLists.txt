target_sources(manyfit PRIVATE limits.cpp memory.cpp messages.cpp names.cpp parallel.cpp workers.cpp)
