manyfit_test(formats SOURCES formats_test.cpp)
