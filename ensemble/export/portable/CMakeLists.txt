target_sources(manyfit_light PRIVATE
  c/function_body.cpp c/header.cpp c/spelling.cpp
  graph/inputs.cpp graph/members.cpp graph/outputs.cpp graph/value.cpp
  onnx/model.cpp onnx/nodes.cpp
  npz.cpp)
