manyfit_test(core SOURCES limits_test.cpp memory_test.cpp names_test.cpp random_test.cpp)
