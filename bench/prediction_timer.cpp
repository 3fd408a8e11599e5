// Times Ensemble::predict from C++, with the making of its table, and prints the times as JSON.
//
//     prediction_timer MODEL X.npy THREADS REPEATS
#include <algorithm>
#include <chrono>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include <manyfit/manyfit.hpp>

namespace {

std::vector<float> matrix_of(const manyfit::Table& table) {
  std::vector<float> matrix(table.rows() * table.columns());
  for (size_t column = 0; const std::string& name : table.names()) {
    for (size_t row = 0; const double value : table.numbers(name))
      matrix[row++ * table.columns() + column] = static_cast<float>(value);
    ++column;
  }
  return matrix;
}

struct Timer {
  manyfit::Ensemble model;
  manyfit::PredictOptions options;
  std::vector<float> matrix;
  size_t columns;

  /// The median of so many calls, each on the next `rows` rows. A first call, which loads the engines, does not count.
  double seconds(size_t rows, size_t calls) const {
    const size_t cells = rows * columns;
    std::vector<double> times;
    for (size_t call = 0; call <= calls; ++call) {
      const auto start = std::chrono::steady_clock::now();
      manyfit::Table table;
      const auto part = std::span(matrix).subspan(call % (matrix.size() / cells) * cells, cells);
      table.add_matrix({part.begin(), part.end()}, columns);
      model.predict(table, options);
      if (call > 0) times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }
};

}  // namespace

int main(int argc, char** argv) {
  constexpr size_t kCallsForOneRow = 400;  // in each repeat
  if (argc != 5) {
    std::cerr << "Usage: prediction_timer MODEL X.npy THREADS REPEATS\n";
    return 2;
  }
  const manyfit::Table table = manyfit::read_table(argv[2]);
  const Timer timer{
      manyfit::load(argv[1]), {.devices = "cpu", .threads = std::stoi(argv[3])}, matrix_of(table), table.columns()};
  const size_t repeats = std::stoul(argv[4]);
  std::cout << R"({"batch_seconds": )" << timer.seconds(table.rows(), repeats) << R"(, "row_seconds": )"
            << timer.seconds(1, kCallsForOneRow * repeats) << "}\n";
}
