target_sources(manyfit PRIVATE
  choose.cpp class_weights.cpp domains.cpp encode.cpp features.cpp json.cpp labels.cpp leaks.cpp matched.cpp scaling.cpp)
