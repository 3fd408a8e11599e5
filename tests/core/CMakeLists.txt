manyfit_test(core SOURCES names_test.cpp memory_test.cpp)
