# Installs manyfit, moves the installation, and builds and runs a user's project against it, all outside the tree.
execute_process(COMMAND mktemp -d OUTPUT_VARIABLE scratch OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${scratch}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run("${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${scratch}/first")
file(RENAME "${scratch}/first" "${scratch}/moved")

file(COPY "${CMAKE_CURRENT_LIST_DIR}/consumer" DESTINATION "${scratch}")
string(REPLACE ";" ":" prefixes "${scratch}/moved;${PREFIXES}")
set(ENV{CMAKE_PREFIX_PATH} "${prefixes}")
run("${CMAKE_COMMAND}" -S consumer -B build -G "${GENERATOR}" "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DVERSION=${VERSION}")
run("${CMAKE_COMMAND}" --build build)
run(build/consumer)
run(moved/bin/manyfit inspect line.safetensors)

file(REMOVE_RECURSE "${scratch}")
