add_library(test_files STATIC files.cpp)
target_link_libraries(test_files PUBLIC manyfit manyfit_internals)

manyfit_test(io SOURCES
  csv_test.cpp footer_test.cpp numpy_test.cpp quick_numbers_test.cpp round_trip_test.cpp
  saving_test.cpp start_test.cpp table_reader_test.cpp types_test.cpp unicode_test.cpp)
target_link_libraries(io_test PRIVATE test_files)

# These run the program, and do what its messages say.
manyfit_test(io_advice SOURCES advice_test.cpp encoding_test.cpp)
target_link_libraries(io_advice_test PRIVATE cli_test_support test_files)
manyfit_test(io_ranks SOURCES ranks_test.cpp)
target_link_libraries(io_ranks_test PRIVATE cli_test_support test_files)
manyfit_pytest(io_conversions FILES conversions_test.py NEEDS pandas sklearn)
manyfit_pytest(io_parquet FILES parquet_test.py NEEDS pandas polars pyarrow safetensors sklearn)
