manyfit_test(graph SOURCES building_test.cpp fit_test.cpp lowering_test.cpp network_text_test.cpp stored_graph_test.cpp)
manyfit_test(graph_stack SOURCES fit_rows_test.cpp resuming_test.cpp stored_stack_test.cpp)
