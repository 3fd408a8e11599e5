cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
list(TRANSFORM SUITES APPEND _test OUTPUT_VARIABLE targets)
list(JOIN SUITES "|" names)

execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND "${CMAKE_COMMAND}" -S "${SOURCE}" -B "${BUILD}" -G "${GENERATOR}"
  "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DCMAKE_CXX_COMPILER_LAUNCHER=${LAUNCHER}" "-DCMAKE_PREFIX_PATH=${PREFIXES}"
  -DCMAKE_BUILD_TYPE=Sanitize "-DCMAKE_CXX_FLAGS_SANITIZE=-Og -g1" -DMANYFIT_SANITIZE=address,undefined
  -DMANYFIT_TESTS=ON -DMANYFIT_CUDA=OFF)
execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND nice "${CMAKE_COMMAND}" --build "${BUILD}" --parallel ${cores} --target ${targets})
execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND "${CMAKE_CTEST_COMMAND}" --test-dir "${BUILD}" --parallel ${cores}
  --tests-regex "^(${names})$" --label-exclude slow --output-on-failure --no-tests=error)
