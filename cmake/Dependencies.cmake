# Each is named by its Debian package. cmake/packages.sh knows its other names.
set(missing)
macro(manyfit_find debian_name package)
  find_package(${package} QUIET ${ARGN})
  if(NOT ${package}_FOUND)
    list(APPEND missing ${debian_name})
  endif()
endmacro()

manyfit_find(libtbb-dev TBB)
manyfit_find(libfmt-dev fmt)
manyfit_find(zlib1g-dev ZLIB)
manyfit_find(libutf8proc-dev Utf8proc)
manyfit_find(libeigen3-dev Eigen3 NO_MODULE)
manyfit_find(nlohmann-json3-dev nlohmann_json)
manyfit_find(libfast-float-dev FastFloat)
manyfit_find(libcli11-dev CLI11)
manyfit_find(libtomlplusplus-dev tomlplusplus)
find_path(XSIMD_INCLUDE_DIR xsimd/xsimd.hpp)  # Debian's CMake package asks for a library that it lacks
if(NOT XSIMD_INCLUDE_DIR)
  list(APPEND missing libxsimd-dev)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h)
  if(NOT XBYAK_INCLUDE_DIR)
    list(APPEND missing libxbyak-dev)
  endif()
endif()

if(missing)
  execute_process(COMMAND bash -c [[source "$0" && install_line "$@"]] "${CMAKE_CURRENT_LIST_DIR}/packages.sh" ${missing}
    OUTPUT_VARIABLE line)
  message(FATAL_ERROR "manyfit needs libraries that are missing. This installs them:\n  ${line}")
endif()

# What the library's own sources and its tests see, and its users do not.
add_library(manyfit_internals INTERFACE)
target_include_directories(manyfit_internals INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/lib/include")
target_include_directories(manyfit_internals SYSTEM INTERFACE "${XSIMD_INCLUDE_DIR}" ${XBYAK_INCLUDE_DIR})
target_link_libraries(manyfit_internals INTERFACE
  TBB::tbb fmt::fmt ZLIB::ZLIB Eigen3::Eigen nlohmann_json::nlohmann_json FastFloat::fast_float)
