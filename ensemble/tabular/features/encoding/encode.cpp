// Writes a table's rows as a network's inputs and targets.
#include <algorithm>
#include <cmath>
#include <numbers>

#include <manyfit/detail/command_line.hpp>

#include "ensemble/tabular/features/arrangement.hpp"
#include "ensemble/tabular/features/domains.hpp"
#include "ensemble/tabular/features/features.hpp"
#include "ensemble/tabular/features/matched.hpp"
#include "ensemble/tabular/features/ranges.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/engine/in_floats.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/memory_budget.hpp"
#include "lib/io/table/pages.hpp"
#include "lib/io/table/spread.hpp"

namespace manyfit {
namespace {

/// Some rows of a row-major matrix. They start as zeros.
struct Slots {
  float* first;
  size_t stride;

  float& at(size_t row, size_t column) const { return first[row * stride + column]; }
};

/// A group has the indicators of the whole table, though its own rows may have had no gaps.
bool has_learned_gaps(const FeatureColumn& column) { return column.has_indicator && column.missing > 0; }

void encode_numbers(const FeatureColumn& column, InputPlace place, std::span<const double> values, Slots slots,
                    Surprises::Counts& counts) {
  const Range usual = usual_range(column);
  const Range allowed = allowed_range(column);
  const size_t last = place.flag + 2 * column.periods.size();
  for (size_t row = 0; row < values.size(); ++row) {
    const double value = values[row];
    if (usual.holds(value)) continue;
    if (!std::isnan(value)) {
      ++counts.extreme;
      continue;
    }
    if (column.has_indicator) slots.at(row, last) = 1;
    counts.missing += has_learned_gaps(column) ? 0 : 1;
  }

  const Scaling scaling = column.scaling;
  const double fill = column.fill;
  for (size_t row = 0; row < values.size(); ++row) {
    const double value = std::isnan(values[row]) ? fill : values[row];
    slots.at(row, place.number) = encoded_number(value, allowed, scaling, column.warp);
  }

  // A missing date has no phase: both its sine and its cosine stay zero.
  for (size_t cycle = 0; cycle < column.periods.size(); ++cycle) {
    for (size_t row = 0; row < values.size(); ++row) {
      const double turns = std::clamp(values[row], allowed.low, allowed.high) / column.periods[cycle];
      if (!std::isfinite(turns)) continue;
      const double angle = 2 * std::numbers::pi * (turns - std::floor(turns));
      slots.at(row, place.flag + 2 * cycle) = static_cast<float>(std::sin(angle));
      slots.at(row, place.flag + 2 * cycle + 1) = static_cast<float>(std::cos(angle));
    }
  }
}

void encode_categories(const FeatureColumn& column, InputPlace place, std::span<const double> positions, Slots slots,
                       Surprises::Counts& counts) {
  for (size_t row = 0; row < positions.size(); ++row) {
    const auto choose = [&](size_t choice) {
      if (column.embedded) {
        slots.at(row, place.code) = static_cast<float>(place.entry + choice);
      } else {
        slots.at(row, place.flag + choice) = 1;
      }
    };
    if (positions[row] >= 0) {
      choose(static_cast<size_t>(positions[row]));
      counts.unseen += std::ranges::binary_search(column.lacked, static_cast<size_t>(positions[row])) ? 1 : 0;
    } else if (positions[row] == kUnknownCategory && column.has_other) {
      choose(column.categories.size());
    } else if (positions[row] == kUnknownCategory) {
      ++counts.unseen;
    } else {
      if (column.has_indicator) choose(column.categories.size() + (column.has_other ? 1 : 0));
      counts.missing += has_learned_gaps(column) ? 0 : 1;
    }
  }
}

/// For Surprises::undivided. Such values lie within the range of training, so no single one is a surprise.
double largest_if_divided(const Features& features, std::span<const Cells> cells) {
  constexpr double kLeastLevels = 15;
  const auto is_fraction = [](double value) { return value > std::floor(value); };
  const auto inputs = indices_where(cells.size(), [&](size_t i) { return features.is_arranged(features.columns[i]); });
  double largest = 0;
  for (const size_t i : inputs) {
    if (is_fraction(features.columns[i].min) || is_fraction(features.columns[i].max)) return 0;
    largest = std::max(largest, features.columns[i].max);
  }
  const auto any_cell = [&](auto holds) {
    return std::ranges::any_of(inputs, [&](size_t i) { return cells[i].find(holds) < cells[i].rows(); });
  };
  if (largest < kLeastLevels || any_cell([](double value) { return std::abs(value) > 1; })) return 0;
  return any_cell(is_fraction) ? largest : 0;
}

const TableData& whole(const Table& table) {
  if (is_spread(data_of(table))) refuse_spread_table();
  return data_of(table);
}

class Encoder {
 public:
  Encoder(Matcher& matcher, const Table& table)
      : features_(matcher.features()),
        inputs_(features_.inputs()),
        places_(features_.input_places()),
        targets_(matcher.what() == Encode::inputs ? 0 : features_.targets.size()),
        cells_(matcher.cells(whole(table))),
        counts_(static_cast<size_t>(thread_count())) {
    if (features_.arrangement) require_axes(data_of(table), features_.arrangement->shape);
    encoded_.rows = table.rows();
    if (data_of(table).read_for_model) pass_on(table.guesses());
    encoded_.y_columns = features_.objective.columns_of_y(static_cast<int>(targets_));
    const RowMask usable = targets_ > 0 ? rows_with_targets(features_, cells_) : RowMask();
    check_domains(features_, cells_, usable, data_of(table).origins);
    if (targets_ > 0) keep_rows(usable);
    if (features_.arrangement) encoded_.surprises.undivided = largest_if_divided(features_, cells_);
  }

  Encoded encode() {
    const size_t row_bytes = (inputs_ + encoded_.y_columns) * sizeof(float);
    // To predict a few rows, palettes would take longer than floats.
    if (features_.keeps_bytes && (targets_ > 0 || encoded_.rows > Numbers::kPaletteSize))
      encoded_.bytes = ByteInputs::of(features_, cells_, encoded_.rows);
    if (!encoded_.bytes) allocate_floats(row_bytes);
    encoded_.y = Buffer<float>(encoded_.rows * encoded_.y_columns);

    // A tile of the result stays in a core's cache while the columns are written into it, one after another.
    // After each wave of tiles, the rows behind it are freed.
    constexpr size_t kTileBytes = size_t{1} << 17;
    const size_t tile_rows = std::clamp<size_t>(kTileBytes / row_bytes, 16, Cells::kTileRows);
    const size_t wave_rows = tile_rows * 16 * counts_.size();
    for (size_t first = 0; first < encoded_.rows; first += wave_rows) {
      const size_t end = std::min(first + wave_rows, encoded_.rows);
      parallel_for((end - first + tile_rows - 1) / tile_rows, [&](size_t tile, int worker) {
        const size_t begin = first + tile * tile_rows;
        encode_tile(begin, std::min(tile_rows, end - begin), counts_[static_cast<size_t>(worker)]);
      });
      for (Cells& cells : cells_) cells.release_before(position_of(end - 1) + 1);
    }
    gather_surprises();
    return std::move(encoded_);
  }

 private:
  void allocate_floats(size_t row_bytes) {
    size_t freed_bytes = 0;
    for (const Cells& cells : cells_)
      freed_bytes += cells.rows() > 0 && cells.chunks()[0].storage == Storage::bytes ? 1 : sizeof(float);
    MemoryBudget().check(
        static_cast<double>(encoded_.rows) * static_cast<double>(row_bytes - std::min(row_bytes, freed_bytes)),
        fmt::format("Encoding {} as {}", counted(encoded_.rows, "row"), counted(inputs_, "input")));
    encoded_.x = Buffer<float>(encoded_.rows * inputs_);
    prefer_huge_pages(encoded_.x.data(), encoded_.x.size() * sizeof(float));
  }

  void pass_on(const std::vector<Guess>& guesses) {
    for (const Guess& guess : guesses) {
      encoded_.surprises.guesses.push_back(
          fmt::format("{}{}{}", guess.column.empty() ? "" : excerpt(guess.column) + ": ", guess.text,
                      guess.flag.empty() ? "" : " (" + detail::setting_of(guess.flag) + " overrides)"));
    }
  }

  void keep_rows(const RowMask& usable) {
    encoded_.rows = static_cast<size_t>(std::ranges::count(usable, 1));
    encoded_.positions.reserve(encoded_.rows);
    for (uint32_t row = 0; row < usable.size(); ++row) {
      if (usable[row] != 0) encoded_.positions.push_back(row);
    }
  }

  size_t position_of(size_t row) const { return targets_ > 0 ? encoded_.positions[row] : row; }

  /// The cells of the kept rows from `first` on, read in runs of neighbours.
  void read(const Cells& cells, size_t first, std::span<double> values) const {
    if (position_of(first + values.size() - 1) - position_of(first) == values.size() - 1) {
      return cells.read(position_of(first), values);
    }
    read(cells, first, values.first(values.size() / 2));
    read(cells, first + values.size() / 2, values.subspan(values.size() / 2));
  }

  void encode_tile(size_t first, size_t count, std::vector<Surprises::Counts>& counts) const {
    counts.resize(cells_.size());
    std::vector<double> values(count);
    for (size_t i = 0; i < cells_.size(); ++i) {
      const FeatureColumn& column = features_.columns[i];
      if (column.role != Role::feature) continue;
      if (encoded_.bytes) {
        encode_bytes(i, first, values, counts[i]);
        continue;
      }
      const Slots slots{encoded_.x.data() + first * inputs_, inputs_};
      read(cells_[i], first, values);
      if (column.type == ColumnType::category) {
        encode_categories(column, places_[i], values, slots, counts[i]);
      } else {
        encode_numbers(column, places_[i], values, slots, counts[i]);
      }
    }
    const auto columns = static_cast<size_t>(encoded_.y_columns);
    const Slots y{encoded_.y.data() + first * columns, columns};
    encode_targets(first, values, y);
    if (const std::optional<size_t> offset = features_.offset_column()) {
      const FeatureColumn& column = features_.columns[*offset];
      read(cells_[*offset], first, values);
      for (size_t row = 0; row < count; ++row)
        y.at(row, columns - 1) = narrowed(column.scaling.apply(column.as_offset(values[row])));
    }
  }

  void encode_bytes(size_t column, size_t first, std::span<double> values, Surprises::Counts& counts) const {
    const Range usual = usual_range(features_.columns[column]);
    uint8_t* matrix = encoded_.bytes->to_fill();
    if (matrix == nullptr && usual.holds(0) && usual.holds(UINT8_MAX)) return;
    read(cells_[column], first, values);
    for (size_t row = 0; row < values.size(); ++row) {
      counts.extreme += usual.holds(values[row]) ? 0 : 1;
      if (matrix != nullptr)
        matrix[(first + row) * inputs_ + places_[column].number] = static_cast<uint8_t>(values[row]);
    }
  }

  /// A target that is missing or has no weight stays zero, and so does its weight.
  void encode_targets(size_t first, std::span<double> values, Slots y) const {
    if (targets_ == 0) return;
    std::vector<double> weights(values.size(), 1);
    if (const auto weight = features_.weight_column(); weight && cells_[*weight].rows() > 0) {
      read(cells_[*weight], first, weights);
      for (double& own : weights) own /= features_.columns[*weight].scaling.scale;
    }
    for (size_t target = 0; target < targets_; ++target) {
      const FeatureColumn& column = features_.target(target);
      read(cells_[features_.targets[target]], first, values);
      for (size_t row = 0; row < values.size(); ++row) {
        if (std::isnan(values[row]) || weights[row] == 0) continue;
        y.at(row, target) = narrowed(column.scaling.apply(column.learned(values[row])));
        if (features_.objective.weighted)
          y.at(row, targets_ + target) = narrowed(weights[row] * column.class_weight(values[row]));
      }
    }
  }

  void gather_surprises() {
    std::erase_if(counts_, [](const auto& counts) { return counts.empty(); });
    for (size_t i = 0; i < cells_.size(); ++i) {
      Surprises::Counts total;
      for (const std::vector<Surprises::Counts>& counts : counts_) {
        total.unseen += counts[i].unseen;
        total.missing += counts[i].missing;
        total.extreme += counts[i].extreme;
      }
      // An arranged column has no indicator, whether or not training had gaps.
      if (features_.is_arranged(features_.columns[i]) && features_.columns[i].missing > 0) total.missing = 0;
      if (total.unseen + total.missing + total.extreme == 0) continue;
      total.column = features_.columns[i].name;
      encoded_.surprises.columns.push_back(std::move(total));
    }
  }

  const Features& features_;
  size_t inputs_;
  std::vector<InputPlace> places_;
  size_t targets_;
  std::vector<Cells>& cells_;                           // the matcher's
  std::vector<std::vector<Surprises::Counts>> counts_;  // by worker and, once it has had a tile, by column
  Encoded encoded_;
};

}  // namespace

void Encoded::append_inputs(const Encoded& more, size_t width) {
  const size_t kept = (rows - held.first) * width;
  if (bytes && more.bytes) return bytes->append(kept, {more.dataset().x.bytes, more.rows * width});
  const auto add = [&](const Encoded& from, size_t count, size_t start) {
    in_floats(from.dataset().x, count, width,
              [&](std::span<const float> piece, size_t first) { x.append(start + first, piece); });
  };
  if (bytes) add(*this, kept, 0);
  bytes.reset();
  add(more, more.rows * width, kept);
}

Encoded Features::encode(Table table, Encode what) const {
  Matcher matcher(*this, what);
  Encoder encoder(matcher, table);
  table = Table();  // from here on, only the matcher holds the cells
  return encoder.encode();
}

Encoded encode(Matcher& matcher, const Table& table) { return Encoder(matcher, table).encode(); }

}  // namespace manyfit
