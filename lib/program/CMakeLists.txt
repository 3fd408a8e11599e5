target_sources(manyfit PRIVATE
  chain.cpp network.cpp program.cpp recognise.cpp
  lowering/emit.cpp lowering/fusion.cpp lowering/instructions.cpp lowering/lower.cpp lowering/memory_plan.cpp
  lowering/placement.cpp lowering/products.cpp lowering/simplify.cpp lowering/stages.cpp lowering/view.cpp)
