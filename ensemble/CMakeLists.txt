add_subdirectory(features)
target_sources(manyfit PRIVATE
  devices.cpp ensemble.cpp stack.cpp
  model/leaderboard.cpp model/model.cpp model/model_file.cpp model/report.cpp model/results_json.cpp
  prediction/evaluation.cpp prediction/metrics.cpp prediction/prediction.cpp prediction/predictor.cpp
  training/blow_up.cpp
  training/finish.cpp training/held_out.cpp training/job.cpp training/member_settings.cpp training/monitor.cpp
  training/option_table.cpp training/option_text.cpp training/recipe.cpp training/resampling.cpp training/roster.cpp
  training/splits.cpp training/train.cpp training/wave.cpp training/waves.cpp
  search/searches.cpp search/selection.cpp search/space.cpp search/sweep.cpp search/trials.cpp)
set_source_files_properties(devices.cpp TARGET_DIRECTORY manyfit
  PROPERTIES COMPILE_DEFINITIONS MANYFIT_VERSION="${PROJECT_VERSION}")
