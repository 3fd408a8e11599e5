manyfit_test(math SOURCES formulas_test.cpp)
