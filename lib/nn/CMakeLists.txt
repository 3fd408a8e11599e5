target_sources(manyfit PRIVATE
  activations.cpp blueprint.cpp composites.cpp convolution.cpp layers.cpp losses.cpp operations.cpp
  recurrent.cpp rows.cpp scans.cpp)
