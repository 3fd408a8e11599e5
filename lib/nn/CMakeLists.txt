target_sources(manyfit PRIVATE
  activations.cpp blueprint.cpp composites.cpp layers.cpp losses.cpp operations.cpp rows.cpp scans.cpp)
