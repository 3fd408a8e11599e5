// A table seen through a model's features.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "ensemble/tabular/features/features.hpp"
#include "ensemble/tabular/features/labels.hpp"
#include "lib/io/table/convert.hpp"
#include "lib/io/table/match.hpp"
#include "lib/io/table/moments.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

/// The code of a category that is not among the known ones.
constexpr double kUnknownCategory = -1;

/// Matches one table after another, and keeps what does not depend on their cells. The features must outlive it.
class Matcher {
 public:
  Matcher(const Features& features, Encode what);

  const Features& features() const { return features_; }
  Encode what() const { return what_; }

  /// The cells of each of `features.columns`, with the types of training; empty for those that `what` does not need.
  /// Categories become positions in `FeatureColumn::categories`. Refuses a class that training never saw.
  /// The next call reuses the vector.
  std::vector<Cells>& cells(const TableData& table);
  /// Where the table has each of them.
  const Places& places(const TableData& table);

 private:
  /// All that the places of a table's columns depend on.
  struct Layout {
    std::vector<std::string> names;
    size_t labels;
    bool from_array;
    Places places;
  };

  Cells category_positions(const Column& column, size_t index, const Origins& origins);

  const Features& features_;
  Encode what_;
  Schema schema_;
  Conventions conventions_;
  std::optional<Layout> last_;
  std::vector<std::optional<LabelIndex>> known_;  ///< by column, made when first needed
  std::vector<Cells> cells_;
};

inline std::vector<Cells> match_cells(const Features& features, const TableData& table, Encode what) {
  return std::move(Matcher(features, what).cells(table));
}

/// Features::encode, for a caller that has many tables.
Encoded encode(Matcher& matcher, const Table& table);

/// The rows in which every target is present or, where weights can mask a missing one, any.
RowMask rows_with_targets(const Features& features, std::span<const Cells> cells);
/// Of the usable rows, counted from 0 in any order, those with a weight. Empty means all.
RowMask rows_to_fit(const Features& features, std::span<const Cells> cells, std::span<const uint32_t> usable_rows);

}  // namespace manyfit
