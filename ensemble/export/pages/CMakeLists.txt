target_sources(manyfit PRIVATE unwritten.cpp)
