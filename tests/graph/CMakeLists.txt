manyfit_test(graph SOURCES building_test.cpp fit_test.cpp lowering_test.cpp stored_graph_test.cpp)
