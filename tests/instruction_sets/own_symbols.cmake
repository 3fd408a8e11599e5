# Fails if OBJECTS define a function that another object might define too: the linker would keep only one of them, and
# it could be the one with instructions that the machine lacks.
execute_process(COMMAND "${NM}" --defined-only --extern-only ${OBJECTS} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES "kKernels")
  message(FATAL_ERROR "${OBJECTS} do not hold the kernels")
endif()
string(REGEX MATCHALL " [TW] [^\n]+" functions "${symbols}")
list(FILTER functions EXCLUDE REGEX "(3cpu[0-9]+|xsimd_)${ISA}|__clang_call_terminate")
if(functions)
  message(FATAL_ERROR "Shared between instruction sets: ${functions}")
endif()
