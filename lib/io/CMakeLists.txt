target_sources(manyfit PRIVATE
  atomic_file.cpp command_line.cpp file_names.cpp foreign_formats.cpp read_table.cpp safetensors.cpp source.cpp
  rescue.cpp table_reader.cpp
  bytes/byte_stream.cpp bytes/input_file.cpp
  cells/dates.cpp cells/durations.cpp cells/missing.cpp cells/numbers.cpp cells/printable.cpp cells/text.cpp
  csv/block.cpp csv/csv_file.cpp csv/quick_numbers.cpp csv/quick_row.cpp csv/read_csv.cpp csv/records.cpp csv/writer.cpp
  csv/layout/delimiter.cpp csv/layout/doubts.cpp csv/layout/footer.cpp csv/layout/header.cpp csv/layout/joins.cpp
  csv/layout/layout.cpp csv/layout/sample.cpp csv/layout/totals.cpp
  numpy/array_table.cpp numpy/npy.cpp numpy/npz_writer.cpp numpy/zip.cpp
  parquet/arrow_stream.cpp parquet/arrow_type.cpp parquet/parquet_file.cpp parquet/parts.cpp parquet/plug_in.cpp
  parquet/read_parquet.cpp parquet/values.cpp
  table/cells.cpp table/convert.cpp table/dictionary.cpp table/identifiers.cpp table/infer.cpp table/match.cpp
  table/moments.cpp table/pages.cpp table/spread.cpp table/table.cpp table/table_data.cpp table/tidy_labels.cpp)

# The program looks for the installer of the Parquet plug-in here, as it does in an installation.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/manyfit")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/parquet/plug_in" "${PROJECT_BINARY_DIR}/share/manyfit/parquet" SYMBOLIC)

# The C library has iconv, but conda's header redirects the calls to a library of its own.
find_package(Iconv REQUIRED)
if(NOT Iconv_IS_BUILT_IN)
  target_link_libraries(manyfit PRIVATE "${Iconv_LIBRARY}")
endif()
