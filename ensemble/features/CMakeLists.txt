target_sources(manyfit PRIVATE choose.cpp encode.cpp features.cpp json.cpp labels.cpp leaks.cpp matched.cpp scaling.cpp)
