manyfit_test(layout SOURCES layout_test.cpp)
