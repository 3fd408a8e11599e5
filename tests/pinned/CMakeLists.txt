manyfit_test(pinned SOURCES pinned_test.cpp)
target_include_directories(pinned_test SYSTEM PRIVATE "${XSIMD_INCLUDE_DIR}")
