manyfit_test(core SOURCES messages_test.cpp limits_test.cpp memory_test.cpp names_test.cpp random_test.cpp)
