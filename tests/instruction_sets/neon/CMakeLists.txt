# The CPU engines and the conformance suite, cross-compiled for 64-bit Arm. It uses only the libraries that are headers
# alone, so the machine needs no Arm builds of the others.
cmake_minimum_required(VERSION 3.22)
project(manyfit_neon LANGUAGES CXX)
get_filename_component(root "${PROJECT_SOURCE_DIR}/../../.." ABSOLUTE)
set(CMAKE_CXX_STANDARD 20)
add_compile_options(-Wno-psabi)
include("${root}/cmake/Unity.cmake")

find_package(Eigen3 REQUIRED NO_MODULE)
add_library(manyfit_internals INTERFACE)
target_include_directories(manyfit_internals INTERFACE "${root}" "${root}/lib/include")
target_link_libraries(manyfit_internals INTERFACE Eigen3::Eigen)
target_compile_definitions(manyfit_internals INTERFACE FMT_HEADER_ONLY CATCH_CONFIG_FAST_COMPILE)

add_library(manyfit STATIC one_thread.cpp
  "${root}/lib/core/limits.cpp" "${root}/lib/core/memory.cpp" "${root}/lib/core/messages.cpp"
  "${root}/lib/core/names.cpp")
target_link_libraries(manyfit PUBLIC manyfit_internals)
target_compile_options(manyfit PRIVATE -O1)
set(MANYFIT_CUDA OFF)
foreach(folder devices graph nn program engine)
  add_subdirectory("${root}/lib/${folder}" ${folder})
endforeach()
manyfit_compile_by_folder(manyfit ../../../lib)  # each file would compile all of fmt

file(GLOB suite "${root}/tests/conformance/*.cpp")
add_executable(neon_test ${suite} "${root}/tests/support/catch2_main.cpp")
target_link_libraries(neon_test PRIVATE manyfit -static)
manyfit_compile_by_folder(neon_test)
