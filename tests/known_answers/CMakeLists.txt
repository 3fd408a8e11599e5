manyfit_test(known_answers SOURCES
  awkward_columns_test.cpp constants_test.cpp generated_test.cpp groups_test.cpp networks_test.cpp
  mix_test.cpp noise_test.cpp uneven_test.cpp)
