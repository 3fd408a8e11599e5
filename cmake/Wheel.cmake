# What a wheel holds beside the Python files: the extension, the program, their libraries and the libraries' licences.
set(MANYFIT_LICENSES "" CACHE STRING "A folder whose NAME/ has the licence of the library NAME, or OFF for no licences")

set_target_properties(manyfit_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS manyfit_python manyfit_program
  LIBRARY DESTINATION manyfit COMPONENT wheel
  RUNTIME DESTINATION manyfit/bin COMPONENT wheel)

# These use the libraries where they are.
if(SKBUILD_STATE STREQUAL "editable" OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

set(scripts "${PROJECT_SOURCE_DIR}/python/wheel")
set(licensing)
if(NOT MANYFIT_LICENSES STREQUAL "OFF")
  # Each library of python/NOTICE, with a file of its package. A missing licence ends the build before it takes minutes.
  set(libraries
    "oneTBB=${TBB_CONFIG}" "fmt=${fmt_CONFIG}" "tomlplusplus=${tomlplusplus_CONFIG}" "utf8proc=${Utf8proc_LIBRARY}"
    "nlohmann-json=${nlohmann_json_CONFIG}" "fast_float=${FastFloat_CONFIG}" "Eigen=${Eigen3_CONFIG}"
    "xsimd=${XSIMD_INCLUDE_DIR}/xsimd/xsimd.hpp" "CLI11=${CLI11_CONFIG}" "nanobind=${nanobind_CONFIG}"
    "robin-map=${NB_DIR}/ext/robin_map/include/tsl/robin_map.h")
  if(XBYAK_INCLUDE_DIR)
    list(APPEND libraries "Xbyak=${XBYAK_INCLUDE_DIR}/xbyak/xbyak.h")
  endif()
  if(MANYFIT_HAS_CUDA)
    get_target_property(runtime CUDA::cudart_static IMPORTED_LOCATION)
    list(APPEND libraries "cuda-runtime=${runtime}")
  endif()
  set(licensing "--licenses=${SKBUILD_METADATA_DIR}/licenses" "--given=${MANYFIT_LICENSES}")
  execute_process(COMMAND "${Python_EXECUTABLE}" "${scripts}/licenses.py" ${libraries} ${licensing}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMAND_ERROR_IS_FATAL ANY)
endif()

install(CODE "set(carry [[${Python_EXECUTABLE};-B;${scripts}/carry.py;--strip=${CMAKE_STRIP};${licensing}]])"
  COMPONENT wheel)
install(CODE [[execute_process(COMMAND ${carry} "${CMAKE_INSTALL_PREFIX}/manyfit" COMMAND_ERROR_IS_FATAL ANY)]]
  COMPONENT wheel)
