set(sources
  c/function_body.cpp c/header.cpp c/spelling.cpp
  graph/inputs.cpp graph/members.cpp graph/outputs.cpp graph/value.cpp
  onnx/model.cpp onnx/nodes.cpp
  npz.cpp)
target_sources(manyfit PRIVATE ${sources})
# An export takes little time, so its code is compiled lightly.
set_source_files_properties(${sources} TARGET_DIRECTORY manyfit PROPERTIES COMPILE_OPTIONS -Og)
