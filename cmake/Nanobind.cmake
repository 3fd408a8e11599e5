# Decides whether the Python package is built, and sets MANYFIT_HAS_NANOBIND.
set(MANYFIT_PYTHON python3 CACHE STRING "The Python to build the package for, and to run the tests' scripts")
set(MANYFIT_HAS_NANOBIND OFF)

if(SKBUILD)  # pip has chosen the Python, and has installed nanobind
  find_package(Python COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    message(FATAL_ERROR "Python's headers are missing. On Debian and Ubuntu, this installs them:\n"
                        "  sudo apt-get install python3-dev\n")
  endif()
  find_package(nanobind CONFIG REQUIRED)
else()
  execute_process(
    COMMAND "${MANYFIT_PYTHON}" -c "import sys, nanobind; print(sys.executable, nanobind.cmake_dir(), sep=';')"
    OUTPUT_VARIABLE places OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(MANYFIT_SANITIZE OR NOT places)  # Python would not load a sanitizer's runtime
    return()
  endif()
  list(POP_FRONT places Python_EXECUTABLE nanobind_DIR)
  if(NOT Python_EXECUTABLE STREQUAL MANYFIT_LAST_PYTHON)  # CMake would keep the last one's headers
    get_cmake_property(cached CACHE_VARIABLES)
    list(FILTER cached INCLUDE REGEX "^(_Python|NB_)")
    foreach(name IN LISTS cached)
      unset(${name} CACHE)
    endforeach()
    set(MANYFIT_LAST_PYTHON "${Python_EXECUTABLE}" CACHE INTERNAL "")
  endif()
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  if(Python_FOUND)
    find_package(nanobind 3.1 QUIET CONFIG)
  endif()
  if(NOT nanobind_FOUND)
    message(WARNING "Building without the Python package: it needs Python 3.11 with its headers, and nanobind 3.1.")
    return()
  endif()
endif()

set(MANYFIT_HAS_NANOBIND ON)
