target_sources(manyfit PRIVATE cpu_backend.cpp stacked/stacked_engine.cpp)
