manyfit_test(core SOURCES memory_test.cpp names_test.cpp random_test.cpp)
