target_sources(manyfit PRIVATE
  chain.cpp listing.cpp network.cpp recognise.cpp vector_layout.cpp
  lowering/instructions.cpp lowering/lower.cpp lowering/memory_plan.cpp lowering/products.cpp lowering/simplify.cpp
  lowering/shared_weights.cpp lowering/stages.cpp lowering/view.cpp
  lowering/emit/emit.cpp lowering/emit/fusion.cpp lowering/emit/layer_calls.cpp lowering/emit/placement.cpp
  lowering/emit/product_calls.cpp lowering/emit/steps.cpp
  lowering/axes/drawn_rows.cpp lowering/axes/links.cpp lowering/axes/taps.cpp lowering/axes/trimming.cpp)
