manyfit_test(features SOURCES features_test.cpp)
manyfit_test(real_tables SOURCES real_tables_test.cpp LABELS real-data)
target_link_libraries(features_test PRIVATE test_files)
target_link_libraries(real_tables_test PRIVATE test_files)
