// Small generated tables, and what the tests of the public API ask of a model.
#pragma once

#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <string>
#include <vector>

#include <unistd.h>

#include <manyfit/manyfit.hpp>

#include "ensemble/model/model.hpp"
#include "lib/core/random.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {

inline std::vector<double> random_column(size_t rows, uint64_t seed, uint32_t column) {
  std::vector<double> values(rows);
  for (size_t row = 0; row < rows; ++row) {
    values[row] = signed_unit(Random{seed, column}.draw(Purpose::self_check, row).word[0]);
  }
  return values;
}

/// One value for each row.
inline std::vector<double> column_of(size_t rows, const std::function<double(size_t)>& value) {
  std::vector<double> values(rows);
  for (size_t row = 0; row < rows; ++row) values[row] = value(row);
  return values;
}

/// Features a, b and shade; the number y; and the class `side`, which a test that learns y should ignore, and vice
/// versa.
inline Table make_table(size_t rows, uint64_t seed = 1, double noise = 0.1) {
  const std::vector<double> a = random_column(rows, seed, 0);
  const std::vector<double> b = random_column(rows, seed, 1);
  std::vector<double> y = random_column(rows, seed, 2);
  std::vector<std::string> shade(rows);
  std::vector<std::string> side(rows);
  for (size_t row = 0; row < rows; ++row) {
    shade[row] = row % 2 == 0 ? "dark" : "light";
    y[row] = 100 + 10 * (a[row] * a[row] - b[row] + (row % 2 == 0 ? 0.5 : 0) + noise * y[row]);
    side[row] = y[row] < 102 ? "left" : y[row] < 110 ? "middle" : "right";
  }
  Table table;
  table.add_column("a", a).add_column("b", b).add_column("shade", shade).add_column("y", y).add_column("side", side);
  return table;
}

/// Some rows of make_table().
inline Table rows_of(const Table& table, const std::vector<size_t>& rows) {
  const auto picked = [&](const auto& column) {
    std::decay_t<decltype(column)> values;
    for (const size_t row : rows) values.push_back(column[row]);
    return values;
  };
  Table part;
  for (const std::string& name : table.names()) {
    name == "shade" || name == "side" ? part.add_column(name, picked(table.strings(name)))
                                      : part.add_column(name, picked(table.numbers(name)));
  }
  return part;
}

/// make_table() with another y in one row.
inline Table with_changed_row(const Table& table, size_t row, double by = 5) {
  std::vector<double> y = table.numbers("y");
  y[row] += by;
  Table changed;
  for (const char* name : {"a", "b"}) changed.add_column(name, table.numbers(name));
  return changed.add_column("shade", table.strings("shade"))
      .add_column("y", y)
      .add_column("side", table.strings("side"));
}

/// A quick regression on make_table().
inline Options quick() {
  return {.target = {"y"},
          .ignore = {"side"},
          .members = 4,
          .recipe = "plain",
          .hidden = {12},
          .lr = 0.01,
          .batch_size = 16,
          .epochs = 5,
          .devices = "cpu"};
}

inline Options classifying(Options options) {
  std::swap(options.target, options.ignore);
  return options;
}

inline const std::vector<float>& weights_of(const Ensemble& ensemble, int id) {
  const Model& model = model_of(ensemble);
  return model.members.at(id - model.members.front().id).weights;
}

/// Member `id` of `options`, trained with no others.
inline std::vector<float> trained_alone(const Table& table, Options options, int id) {
  options.members = 1;
  options.first_id = id;
  return weights_of(train(table, options), id);
}

/// Collects warnings.
struct Listener {
  std::string heard;
  Callbacks callbacks{.notify = [this](const std::string& warning) { heard += warning + "\n"; }};
};

/// A path that is removed afterwards.
struct TemporaryFile {
  std::filesystem::path path;

  explicit TemporaryFile(const std::string& name)
      : path(std::filesystem::temp_directory_path() / ("manyfit-" + std::to_string(getpid()) + "-" + name)) {}
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { std::filesystem::remove(path); }
};

inline Ensemble reloaded(const Ensemble& ensemble) {
  const TemporaryFile file("reloaded.safetensors");
  ensemble.save(file.path);
  return load(file.path);
}

inline std::string bytes_of(const Ensemble& model) {
  const TemporaryFile file("bytes.safetensors");
  model.save(file.path);
  std::ifstream stream(file.path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// Runs with a stop after every `rounds` rounds, and resumes until it is done.
inline Ensemble in_pieces(const std::function<Ensemble(Table, const Options&, const Callbacks&)>& trainer,
                          const Table& table, Options options, int rounds) {
  const TemporaryFile checkpoint("pieces.checkpoint");
  options.checkpoint = checkpoint.path;
  options.resume = true;
  for (int pieces = 1;; ++pieces) {
    int asked = 0;
    Ensemble model = trainer(table, options, {.should_stop = [&] { return ++asked > rounds; }});
    if (asked > rounds) continue;
    CHECK(pieces > 1);
    return model;
  }
}

}  // namespace manyfit::test
