cmake_minimum_required(VERSION 3.22)
project(manyfit VERSION 0.1.0 DESCRIPTION "Trains N independent neural networks at once" LANGUAGES CXX)

option(MANYFIT_TESTS "Build the tests and examples" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(CompilerSettings)
include(Dependencies)
include(CudaToolkit)
include(Nanobind)

# Each folder adds its own sources to this one library.
add_library(manyfit STATIC)
add_library(manyfit::manyfit ALIAS manyfit)
target_compile_features(manyfit PUBLIC cxx_std_20)
target_include_directories(manyfit PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/ensemble/include>)
target_link_libraries(manyfit PRIVATE TBB::tbb fmt::fmt ZLIB::ZLIB $<BUILD_INTERFACE:manyfit_internals>)

add_subdirectory(lib)
add_subdirectory(ensemble)
add_subdirectory(cli)
add_subdirectory(bench)
include(Install)
if(MANYFIT_HAS_NANOBIND)
  add_subdirectory(python)
endif()

if(MANYFIT_TESTS)
  enable_testing()
  set(default_data "${PROJECT_SOURCE_DIR}/../shared/data")  # unless the environment has MANYFIT_DATA
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
