target_sources(manyfit PRIVATE
  activations.cpp attention.cpp blueprint.cpp composites.cpp convolution.cpp layers.cpp losses.cpp modules.cpp
  operations.cpp recurrent.cpp rows.cpp scans.cpp
  text/builder.cpp text/network_text.cpp text/syntax.cpp)
