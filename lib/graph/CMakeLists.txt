target_sources(manyfit PRIVATE
  axes.cpp elementwise.cpp evaluate.cpp gradient.cpp graph.cpp node.cpp print.cpp rewrite.cpp shape.cpp
  primitives/derivatives.cpp primitives/elementwise.cpp primitives/indexing.cpp primitives/leaves.cpp
  primitives/primitive.cpp primitives/reductions.cpp primitives/views.cpp primitives/windows.cpp)
