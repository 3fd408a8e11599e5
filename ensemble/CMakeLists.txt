add_subdirectory(export)
add_subdirectory(features)
target_sources(manyfit PRIVATE
  devices.cpp ensemble.cpp merge.cpp stack.cpp version.cpp
  model/class_types.cpp model/learning_curve.cpp model/model.cpp
  options/loss_options.cpp options/option_text.cpp options/recipe.cpp
  prediction/evaluation.cpp prediction/head.cpp prediction/intervals.cpp prediction/metrics.cpp
  prediction/prediction.cpp prediction/prediction_csv.cpp prediction/predictor.cpp prediction/predictor_pool.cpp
  prediction/probability_scores.cpp
  training/after_training.cpp training/balance.cpp training/blow_up.cpp training/curve_plan.cpp
  training/divided_rows.cpp training/finish.cpp training/idle_settings.cpp training/job.cpp training/member_settings.cpp
  training/member_state.cpp training/monitor.cpp training/refit.cpp training/resampling.cpp training/roster.cpp
  training/sharing.cpp training/split_scaling.cpp training/splits.cpp training/train.cpp training/warm_start.cpp
  training/wave.cpp training/waves.cpp training/where.cpp training/assessment/assess.cpp
  training/assessment/baseline.cpp training/assessment/diagnose.cpp training/assessment/held_out.cpp
  training/assessment/tempering.cpp
  search/searches.cpp search/selection.cpp search/space.cpp search/sweep.cpp search/trials.cpp)
target_sources(manyfit_light PRIVATE
  model/diagnostics.cpp model/figures.cpp model/inspect_json.cpp model/leaderboard.cpp model/model_file.cpp
  model/results_json.cpp model/version_1.cpp
  model/stored_network.cpp options/option_table.cpp training/checkpoint.cpp)
set_source_files_properties(version.cpp TARGET_DIRECTORY manyfit
  PROPERTIES COMPILE_DEFINITIONS MANYFIT_VERSION="${PROJECT_VERSION}")
