# tests/fuzz/run configures a build for these, with Clang.
if(NOT MANYFIT_SANITIZE MATCHES "fuzzer")
  return()
endif()

foreach(reader csv numpy model graph stack network)
  add_executable(fuzz_${reader} fuzz_${reader}.cpp)
  target_link_libraries(fuzz_${reader} PRIVATE test_files)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(write_seeds write_seeds.cpp)
target_link_libraries(write_seeds PRIVATE test_files)
