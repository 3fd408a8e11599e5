// From a CSV file to a saved ensemble, and to prices with their uncertainty.
//
//     build/examples/ensemble_from_csv examples/data/houses.csv examples/data/new_houses.csv
#include <cstdio>
#include <cstdlib>

#include <manyfit/manyfit.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) throw manyfit::InputError("Give two tables: houses with a price, and houses to put a price on.");

  // Categories, missing values and scaling are seen to, and the model remembers how.
  const auto model = manyfit::train(manyfit::read_table(argv[1]), {.target = {"price"}, .test = 0.2});
  model.save("houses.safetensors");

  const manyfit::Evaluation& test = model.evaluations().at("test");
  std::printf("RMSE on %zu unseen houses: %.0f for the ensemble, %.0f for its mean member\n", test.rows,
              test.metrics.rmse.value(), test.mean_member.rmse.value());

  const manyfit::Prediction prices = manyfit::load("houses.safetensors").predict(manyfit::read_table(argv[2]));
  for (size_t row = 0; row < prices.rows; ++row) {
    std::printf("house %zu: %7.0f +- %.0f\n", row + 1, prices.mean[row], prices.std[row]);
  }
  return test.metrics.r2.value() > 0.8 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const manyfit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
