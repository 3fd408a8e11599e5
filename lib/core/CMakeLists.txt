target_sources(manyfit PRIVATE memory.cpp names.cpp parallel.cpp)
