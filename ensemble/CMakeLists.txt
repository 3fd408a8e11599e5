add_subdirectory(export)

target_sources(manyfit PRIVATE
  devices.cpp ensemble.cpp merge.cpp train.cpp version.cpp
  stack/arrays.cpp stack/compiled_graph.cpp stack/engines.cpp stack/for_importers.cpp stack/members.cpp
  stack/for_ensembles.cpp stack/gpu_passes.cpp stack/moving.cpp stack/open_step.cpp stack/stack.cpp stack/tapes.cpp
  stack/fit/evaluate.cpp stack/fit/fit.cpp stack/fit/fit_call.cpp stack/fit/fit_data.cpp stack/fit/fit_loop.cpp
  stack/fit/fit_plan.cpp stack/fit/resuming.cpp
  search/searches.cpp search/selection.cpp search/space.cpp search/sweep.cpp search/trials.cpp
  search/portfolio/halves.cpp search/portfolio/mixing.cpp search/portfolio/portfolio.cpp run/time_budget.cpp
  run/enrolment.cpp run/initial_model.cpp run/member_network.cpp run/run.cpp run/warnings.cpp
  explanation/dependence.cpp explanation/explain.cpp explanation/factors.cpp explanation/importance.cpp
  explanation/subject.cpp
  assessment/assess.cpp assessment/balance.cpp assessment/baseline.cpp assessment/conclusion.cpp assessment/diagnose.cpp
  assessment/held_out.cpp assessment/tempering.cpp assessment/threshold_rows.cpp
  assessment/fingerprint.cpp assessment/profiles.cpp assessment/sample.cpp
  assessment/linear/design.cpp assessment/linear/lessons.cpp assessment/linear/linear_model.cpp assessment/linear/minimise.cpp
  prediction/evaluation.cpp prediction/head.cpp prediction/intervals.cpp prediction/metrics.cpp
  prediction/prediction.cpp prediction/prediction_csv.cpp prediction/predictor.cpp prediction/predictor_pool.cpp
  prediction/probability_scores.cpp prediction/thresholds.cpp
  assessment/groups/group_conclusion.cpp assessment/groups/overall.cpp
  prediction/groups/group_predictor.cpp prediction/groups/pooling.cpp prediction/groups/prediction_rows.cpp
  tabular/groups/group_features.cpp tabular/groups/group_notices.cpp tabular/groups/grouped_rows.cpp
  tabular/groups/prepared_groups.cpp
  model/class_types.cpp model/model.cpp
  tabular/divided_rows.cpp tabular/folds.cpp tabular/global_batch.cpp tabular/history.cpp tabular/loss_options.cpp
  tabular/prepared_table.cpp tabular/recipe.cpp tabular/resampling.cpp tabular/split_scaling.cpp
  tabular/channel_scaling.cpp tabular/network_options.cpp tabular/features/arrangement.cpp
  tabular/features/bounds.cpp tabular/features/choose.cpp tabular/features/domains.cpp tabular/features/encoding/encode.cpp
  tabular/features/features.cpp tabular/features/labels.cpp tabular/features/leaks.cpp tabular/features/matched.cpp
  tabular/features/encoding/warp.cpp
  tabular/features/encoding/byte_inputs.cpp tabular/features/scaling.cpp tabular/features/targets.cpp
  training/loop/blow_up.cpp training/loop/curve_plan.cpp training/loop/engine_member.cpp training/loop/live_stack.cpp
  training/loop/monitor.cpp training/loop/trainer.cpp training/loop/wave.cpp
  training/placement/devices.cpp training/placement/placer.cpp training/placement/ranks.cpp
  training/state/flat_state.cpp training/state/learning_curve.cpp
  training/data/outer_scaling.cpp own/initial_values.cpp own/network_traits.cpp own/own_loss.cpp own/own_network.cpp
  training/data/split.cpp training/data/training_data.cpp
  options/networks.cpp options/option_text.cpp options/threshold_rule.cpp)
target_sources(manyfit_light PRIVATE
  run/checkpoint.cpp stack/file/reading.cpp stack/file/writing.cpp
  model/diagnostics.cpp model/tensors.cpp model/inspect_json.cpp model/leaderboard.cpp model/model_file.cpp
  model/results_json.cpp model/stored_layers.cpp model/stored_network.cpp model/version_1.cpp
  explanation/explanation.cpp model/group_tensors.cpp tabular/features/json.cpp
  options/operations.cpp options/option_table.cpp)
set_source_files_properties(version.cpp TARGET_DIRECTORY manyfit
  PROPERTIES COMPILE_DEFINITIONS MANYFIT_VERSION="${PROJECT_VERSION}")
