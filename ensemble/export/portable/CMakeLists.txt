target_sources(manyfit_light PRIVATE
  c/function_body.cpp c/header.cpp c/spelling.cpp c/statements.cpp
  prediction/columns.cpp prediction/inputs.cpp prediction/members.cpp prediction/outputs.cpp prediction/prediction_graph.cpp
  prediction/figures.cpp onnx/groups.cpp
  onnx/layers.cpp onnx/model.cpp onnx/nodes.cpp onnx/writer.cpp
  npz.cpp warp_layers.cpp)
