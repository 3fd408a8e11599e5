target_sources(manyfit PRIVATE
  bounds.cpp choose.cpp class_weights.cpp domains.cpp encode.cpp evenness.cpp features.cpp labels.cpp leaks.cpp
  matched.cpp scaling.cpp)
target_sources(manyfit_light PRIVATE json.cpp)
