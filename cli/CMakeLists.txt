find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

# All but main(). It takes only the library's headers, so that a test can link it to another build of the library.
add_library(manyfit_commands STATIC
  arguments/arguments.cpp
  arguments/config_file.cpp
  arguments/flags.cpp
  arguments/help.cpp
  arguments/parser.cpp
  arguments/spaced_lists.cpp
  commands/devices.cpp
  commands/evaluate.cpp
  commands/explain.cpp
  commands/export.cpp
  commands/inspect.cpp
  commands/merge.cpp
  commands/one_job.cpp
  commands/predict.cpp
  commands/saving.cpp
  commands/sweep.cpp
  commands/train.cpp
  commands/training_job.cpp
  output/console.cpp
  output/explanation.cpp
  output/groups.cpp
  output/json.cpp
  output/leaderboard.cpp
  output/progress_bar.cpp
  output/reports.cpp
  output/text.cpp
  program.cpp
  signals.cpp)
target_include_directories(manyfit_commands PUBLIC
  "${PROJECT_SOURCE_DIR}" $<TARGET_PROPERTY:manyfit,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(manyfit_commands PRIVATE
  CLI11::CLI11 FastFloat::fast_float fmt::fmt nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus
  Utf8proc::Utf8proc)
target_compile_options(manyfit_commands PRIVATE -Og)  # nothing here is hot, and it builds sooner
manyfit_compile_by_folder(manyfit_commands)

add_executable(manyfit_program main.cpp)
set_target_properties(manyfit_program PROPERTIES OUTPUT_NAME manyfit)
target_link_libraries(manyfit_program PRIVATE manyfit_commands manyfit)
