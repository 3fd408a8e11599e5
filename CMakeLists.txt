cmake_minimum_required(VERSION 3.22)
project(manyfit VERSION 0.1.0 DESCRIPTION "Trains N independent neural networks at once" LANGUAGES CXX)

option(MANYFIT_TESTS "Build the tests and examples" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(CompilerSettings)
include(Dependencies)
include(CudaToolkit)
include(Nanobind)
include(Precompiled)
include(Unity)

# Each folder adds its own sources to this one library.
add_library(manyfit STATIC)
add_library(manyfit::manyfit ALIAS manyfit)
target_compile_features(manyfit PUBLIC cxx_std_20)
target_include_directories(manyfit PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/ensemble/include>)
target_link_libraries(manyfit PRIVATE TBB::tbb fmt::fmt ZLIB::ZLIB Utf8proc::Utf8proc $<BUILD_INTERFACE:manyfit_internals>)
# The kernels set their own level. For the rest, -O3 takes a third longer to compile, and only its vectorising pays.
target_compile_options(manyfit PRIVATE
  "$<$<CONFIG:Release>:-O2;$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>>")
manyfit_precompile(manyfit)

# JSON, options and exports are much code that takes little time, so this part of the library is compiled lightly.
add_library(manyfit_light OBJECT)
target_include_directories(manyfit_light PRIVATE $<TARGET_PROPERTY:manyfit,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(manyfit_light PRIVATE manyfit_internals)
target_compile_options(manyfit_light PRIVATE -Og)
manyfit_precompile(manyfit_light <nlohmann/json.hpp>)
target_sources(manyfit PRIVATE $<TARGET_OBJECTS:manyfit_light>)

add_subdirectory(lib)
add_subdirectory(ensemble)
manyfit_compile_by_folder(manyfit)
manyfit_compile_by_folder(manyfit_light ensemble/export)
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
