manyfit_test(ensemble SOURCES
  after_training_test.cpp bytes_test.cpp data_split_test.cpp diagnostics_test.cpp independence_test.cpp
  learning_curve_test.cpp long_runs_test.cpp losses_test.cpp metrics_test.cpp model_file_test.cpp networks_test.cpp
  optimizers_test.cpp own_network_test.cpp prediction_test.cpp recipe_test.cpp resampling_test.cpp stack_test.cpp sweep_test.cpp
  mixing_test.cpp training_test.cpp uncertainty_test.cpp)
