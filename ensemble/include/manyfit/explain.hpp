// Which columns a model leans on, and what it makes of each.
//
//     const auto explanation = manyfit::explain(model, model.read_labelled({"sold.csv"}));
//     const std::string& foremost = explanation.importance.front().name;
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <manyfit/ensemble.hpp>

namespace manyfit {

struct ExplainOptions {
  std::vector<std::string> features{};  ///< only these columns
  std::optional<size_t> rows{};         ///< at most so many are drawn; otherwise as many as some seconds allow
  std::optional<size_t> shuffles{};     ///< of each feature; otherwise from 1 to 10, by the same rule
  uint64_t seed = 0;
  std::string devices = "auto";
  std::string engine = "auto";
  int threads = 0;
  Notify notify{};                      ///< hears of values that training did not prepare for, and of trained rows
  std::function<bool()> should_stop{};  ///< once it says yes, `explain` throws an Error
};

/// How much worse the metric gets when a feature's cells are shuffled among the rows.
struct Importance {
  std::string name;
  double mean = 0;  ///< of the ensemble, over the shuffles
  double std = 0;   ///< of the members' own, weighted by their shares
};

/// The mean prediction when every row is given the same value of a feature.
struct PartialDependence {
  std::string name;
  ColumnType type = ColumnType::number;
  /// Rising numbers, or dates in seconds since 1970; for categories, 0, 1, 2, ... A last NaN is a missing cell.
  std::vector<double> values{};
  std::vector<std::string> labels{};        ///< the same as text, empty for a missing cell
  std::vector<std::vector<double>> mean{};  ///< [outputs][values]
  std::vector<std::vector<double>> std{};   ///< over the members
};

struct Explanation {
  size_t rows = 0;  ///< that there were to draw from
  /// Whether the model was trained on some of them, and on about what fraction. Each is empty if it cannot be told.
  std::optional<bool> trained_on{};
  std::optional<double> trained_fraction{};

  // These are empty for a table without targets.
  std::string metric{};
  std::optional<double> score{};  ///< of the drawn rows as they are
  size_t importance_rows = 0;
  size_t shuffles = 0;
  std::vector<Importance> importance{};  ///< the largest first

  size_t dependence_rows = 0;
  std::vector<std::string> outputs{};  ///< the targets' names, or "TARGET = CLASS"; of two classes, only the second
  std::vector<PartialDependence> partial_dependence{};

  std::vector<std::string> notes{};  ///< what to know before believing it, in sentences

  /// As `manyfit explain --json` prints it.
  std::string to_json() const;
};

/// The same model, table and options give the same result.
Explanation explain(const Ensemble& model, const Table& table, const ExplainOptions& options = {});

}  // namespace manyfit
