# Stand-ins for cuBLAS and cuBLASLt, linked as NVIDIA's are, and a finder to copy to where manyfit is installed.
add_library(mockblasLt SHARED mock.cpp)
add_library(mockblas SHARED mock.cpp)
target_link_libraries(mockblas PRIVATE -Wl,--no-as-needed mockblasLt)
set_target_properties(mockblas PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

add_library(finder_code OBJECT finder.cpp)
target_link_libraries(finder_code PUBLIC manyfit PRIVATE manyfit_internals)
add_executable(finder)
set_target_properties(finder PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_library(finder_extension MODULE)
target_link_libraries(finder PRIVATE finder_code)
target_link_libraries(finder_extension PRIVATE finder_code)

add_test(NAME cuda_libraries COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/search_test.sh" "${CMAKE_CURRENT_BINARY_DIR}")
set_tests_properties(cuda_libraries PROPERTIES LABELS cuda)
