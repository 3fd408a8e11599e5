target_sources(manyfit PRIVATE export.cpp)
add_subdirectory(pages)
add_subdirectory(portable)
