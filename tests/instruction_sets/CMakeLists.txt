if(NOT TARGET kernels_avx2 OR MANYFIT_SANITIZE)
  return()
endif()

foreach(isa avx2 avx512)
  add_test(NAME symbols_${isa} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
    "-DOBJECTS=$<TARGET_OBJECTS:kernels_${isa}>" -P "${CMAKE_CURRENT_SOURCE_DIR}/own_symbols.cmake")
endforeach()

function(slow_test name needs)
  if(needs)
    add_test(NAME ${name} COMMAND ${ARGN})
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: ${needs}; `./run test --full` installs it")
  endif()
  set_tests_properties(${name} PROPERTIES LABELS slow SKIP_REGULAR_EXPRESSION "SKIPPED: ")
endfunction()

# A processor from before AVX: any instruction that leaked from another build would stop the program.
find_program(QEMU_X86_64 qemu-x86_64)
slow_test(without_avx "${QEMU_X86_64}" "${QEMU_X86_64}" -cpu Nehalem $<TARGET_FILE:conformance_test>
  "training matches the reference for every activation")

find_program(QEMU_AARCH64 qemu-aarch64)
find_program(AARCH64_CXX aarch64-linux-gnu-g++)
if(NOT QEMU_AARCH64)
  set(neon_tools ${QEMU_AARCH64})
elseif(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  set(neon_tools HEADER_ONLY_CATCH2-NOTFOUND)
else()
  set(neon_tools ${AARCH64_CXX})
endif()
slow_test(neon "${neon_tools}" ${CMAKE_CTEST_COMMAND}
  --build-and-test "${CMAKE_CURRENT_SOURCE_DIR}/neon" "${CMAKE_CURRENT_BINARY_DIR}/neon"
  --build-generator "${CMAKE_GENERATOR}" --build-noclean
  --build-options -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 "-DCMAKE_CXX_COMPILER=${AARCH64_CXX}"
  --test-command "${QEMU_AARCH64}" "${CMAKE_CURRENT_BINARY_DIR}/neon/neon_test")
