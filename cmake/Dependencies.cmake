find_package(TBB REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED)
find_package(FastFloat REQUIRED)
find_path(XSIMD_INCLUDE_DIR xsimd/xsimd.hpp REQUIRED)  # Debian's CMake package asks for a library that it lacks

# What the library's own sources and its tests see, and its users do not.
add_library(manyfit_internals INTERFACE)
target_include_directories(manyfit_internals INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/lib/include")
target_include_directories(manyfit_internals SYSTEM INTERFACE "${XSIMD_INCLUDE_DIR}")
target_link_libraries(manyfit_internals INTERFACE
  TBB::tbb fmt::fmt ZLIB::ZLIB Eigen3::Eigen nlohmann_json::nlohmann_json FastFloat::fast_float)
