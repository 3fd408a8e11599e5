#include "ensemble/export/portable/prediction/inputs.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include <fmt/ranges.h>

#include "ensemble/tabular/features/domains.hpp"
#include "ensemble/tabular/features/labels.hpp"
#include "ensemble/tabular/features/ranges.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/missing.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit::portable {
namespace {

/// Positions in the features' columns.
using Columns = std::vector<size_t>;

bool is_needed(const FeatureColumn& column) {
  return column.role == Role::feature || column.role == Role::per || column.shifts_outputs();
}

int64_t tokens_of(const Features& features) { return features.arrangement ? features.arrangement->tokens : 0; }

/// Which of a category column's flags or entries a cell chooses.
struct Choices {
  static constexpr double kNone = -1;

  double count;
  double unseen;
  double missing;

  explicit Choices(const FeatureColumn& column)
      : count(column.embedded ? column.inputs().entries : column.inputs().flags),
        unseen(column.has_other ? static_cast<double>(column.categories.size()) : kNone),
        missing(column.has_indicator ? count - 1 : kNone) {}
};

/// How an array of floats spells a column's categories. Empty if it cannot.
std::map<double, double> choices_by_number(const FeatureColumn& column) {
  std::map<double, double> choices;
  for (const std::string& label : column.categories) {
    const std::optional<double> number = parse_plain_number(label, '.');
    if (!number || std::abs(*number) > FLT_MAX) return {};
    if (!choices.emplace(static_cast<float>(*number), choices.size()).second) return {};
  }
  return choices;
}

/// Other ways in which programs commonly write a label.
std::vector<std::string> respellings(const std::string& label) {
  if (const std::optional<double> number = parse_plain_number(label, '.')) {
    const auto narrow = static_cast<float>(std::clamp<double>(*number, -FLT_MAX, FLT_MAX));
    return {fmt::format("{}", *number), fmt::format("{:.1f}", *number), fmt::format("{}", narrow),
            fmt::format("{}", static_cast<double>(narrow))};
  }
  std::string lower = label;
  std::string upper = label;
  std::ranges::transform(label, lower.begin(), to_lower);
  std::ranges::transform(lower, upper.begin(), [](char c) { return is_letter(c) ? c - 'a' + 'A' : c; });
  return {lower, upper, capitalised(lower)};
}

/// A format can only compare texts, so `predict`'s own rules are asked beforehand about the likely ones.
std::map<std::string, double> choices_by_text(const FeatureColumn& column, const Features& features) {
  std::set<std::string> likely{"", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "<NA>", "?", "0", "1"};
  likely.insert(features.missing_marks.begin(), features.missing_marks.end());
  likely.insert(column.categories.begin(), column.categories.end());
  // A file with a blank beside each delimiter leaves it in the cells of most readers.
  for (const std::string& text : std::vector(likely.begin(), likely.end())) {
    const std::string bare(trim(text));
    likely.insert({bare, " " + bare, bare + " "});
  }
  for (const std::string& label : column.categories) {
    for (const std::string& other : respellings(std::string(trim(label)))) likely.insert(other);
  }
  const LabelIndex known(column.categories);
  const MissingMarks missing(features.missing_marks);
  std::map<std::string, double> choices;
  for (const std::string& text : likely) {
    if (const std::optional<size_t> position = known.find(text)) {
      choices[text] = static_cast<double>(*position);
    } else if (missing.among_labels(trim(text))) {
      choices[text] = Choices(column).missing;
    }
  }
  return choices;
}

template <class Key>
std::pair<std::vector<Key>, std::vector<double>> unzipped(const std::map<Key, double>& choices) {
  std::vector<Key> keys;
  std::vector<double> answers;
  for (const auto& [key, answer] : choices) {
    keys.push_back(key);
    answers.push_back(answer);
  }
  return {keys, answers};
}

/// The columns of the array that the model was trained on. Empty if it was a table, or if floats cannot hold its cells.
Columns array_columns(const Features& features) {
  Columns columns;
  for (size_t i = 0; i < features.columns.size(); ++i) {
    const FeatureColumn& column = features.columns[i];
    const bool positional = column.name == positional_name(i);
    const bool numeric = column.type == ColumnType::number || !choices_by_number(column).empty();
    if (is_needed(column) && !(positional && numeric)) return {};
    if (positional && column.role != Role::target) columns.push_back(i);
  }
  return columns;
}

std::string meaning_of(const FeatureColumn& column) {
  if (column.role == Role::per) return "Whose members predict: " + list_excerpts(column.categories, 5);
  if (column.type == ColumnType::category)
    return fmt::format("{}; empty if missing", list_excerpts(column.categories, 5));
  if (column.type == ColumnType::date) return "Seconds since 1970; NaN if missing";
  const std::string range = fmt::format("{:g} to {:g}{} in training", column.min, column.max,
                                        column.unit.empty() ? "" : " " + excerpt(column.unit));
  return column.shifts_outputs() ? fmt::format("The {}, {}", name_of(column.role), range) : range + "; NaN if missing";
}

std::string meaning_of_array(const Features& features, const graph::Shape& shape) {
  const std::string values = shape.size() > 1
                                 ? fmt::format("An array of {} in row-major order", fmt::join(shape, " by "))
                                 : fmt::format("The {} of the training array", counted(shape[0], "column"));
  const int64_t tokens = tokens_of(features);
  return values + (tokens > 0 ? fmt::format("; ids from 0 to {}", tokens - 1) : "; NaN if missing");
}

/// A row's cells, whether they come as an array or by name.
class Row {
 public:
  Row(const Features& features, graph::Nodes& nodes) : features_(features) {
    const auto input = [&](Type type, const graph::Shape& row) {
      const graph::Variable variable{graph::Role::input, "", graph::with_axis(row, 0, graph::kRows), type};
      return apply(nodes, {.op = graph::Op::variable, .variable = std::make_shared<graph::Variable>(variable)}, {});
    };
    const Columns array = array_columns(features);
    if (!array.empty()) {
      for (const size_t column : array) places_.emplace(column, places_.size());
      const bool has_axes = features.arrangement && array.size() == features.inputs();
      const graph::Shape shape = has_axes ? features.row_shape() : graph::Shape{std::ssize(array)};
      ports_.push_back({"x", input(Type::real, shape), meaning_of_array(features, shape), true});
      return;
    }
    for (size_t i = 0; i < features.columns.size(); ++i) {
      const FeatureColumn& column = features.columns[i];
      if (!is_needed(column)) continue;
      places_.emplace(i, ports_.size());
      const Type type = column.type == ColumnType::category ? Type::text : Type::float64;
      ports_.push_back({column.name, input(type, {1}), meaning_of(column)});
    }
  }

  const std::vector<Port>& ports() const { return ports_; }

  /// NaN where a cell is missing.
  Tensor numbers(const Columns& columns) const {
    Tensor cells = cast(cells_of(columns), Type::float64);
    for (const std::string& mark : features_.missing_marks) {
      if (const std::optional<double> number = parse_plain_number(trim(mark), '.'))
        cells = where(equal(cells, *number), kMissing, cells);
    }
    return cells;
  }

  Tensor choice(size_t index) const {
    const FeatureColumn& column = features_.columns[index];
    const Choices choices(column);
    if (!is_array()) {
      const auto [keys, answers] = unzipped(choices_by_text(column, features_));
      return cast(find(cells_of({index}), {.numbers = {}, .texts = keys}, answers, choices.unseen), Type::real);
    }
    const auto [keys, answers] = unzipped(choices_by_number(column));
    const Tensor found = find(cells_of({index}), {keys}, answers, choices.unseen);
    return where(is_nan(numbers({index})), choices.missing, cast(found, Type::real));
  }

 private:
  bool is_array() const { return ports_.front().is_list; }

  Tensor cells_of(const Columns& columns) const {
    if (is_array())
      return pick(flattened(ports_.front().value), columns.size(), [&](size_t i) { return places_.at(columns[i]); });
    return join(collect<Tensor>(columns, [&](const size_t column) { return ports_[places_.at(column)].value; }));
  }

  const Features& features_;
  std::vector<Port> ports_;
  std::map<size_t, size_t> places_;  ///< of each column in the array, or among the ports
};

/// Encodes all columns of a kind at once, and then puts each result in its place.
class Encoder {
 public:
  Encoder(const Figures& figures, const Features& features, const Row& row)
      : figures_(figures), columns_(features.columns), places_(features.input_places()), sources_(features.inputs()) {
    Columns numbers;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].role != Role::feature) continue;
      if (columns_[i].type != ColumnType::category) {
        numbers.push_back(i);
      } else {
        add_category(i, row.choice(i));
      }
    }
    if (!numbers.empty()) add_numbers(numbers, row.numbers(numbers));
  }

  Tensor inputs() const { return pick(join(parts_), sources_); }

 private:
  void add(const Tensor& part, const std::function<size_t(size_t)>& place_of) {
    for (size_t i = 0; i < width_of(part); ++i) sources_[place_of(i)] = filled_++;
    parts_.push_back(cast(part, Type::real));
  }

  void add_category(size_t index, const Tensor& choice) {
    const InputPlace place = places_[index];
    if (columns_[index].embedded) {
      return add(where(choice < 0, 0, choice + place.entry), [&](size_t /*only*/) { return place.code; });
    }
    if (columns_[index].inputs().flags == 0) return;
    add(equal(choice, constants(choice, columns_[index].inputs().flags, std::identity())),
        [&](size_t i) { return place.flag + i; });
  }

  void add_numbers(const Columns& own, const Tensor& cells) {
    const auto each = [&](const std::function<double(const FeatureColumn&)>& of) {
      // The pixels of an image have much in common.
      return figures_.short_list(cells, own.size(),
                                 [&](const Model& model, size_t i) { return of(model.features.columns[own[i]]); });
    };
    const Tensor missing = is_nan(cells);
    const Tensor filled = where(missing, each(&FeatureColumn::fill), cells);
    const Tensor held = minimum(maximum(filled, each([](auto& column) { return allowed_range(column).low; })),
                                each([](auto& column) { return allowed_range(column).high; }));
    const Tensor scaled = (warped(own, held) - each([](auto& column) { return column.scaling.shift; })) /
                          each([](auto& column) { return column.scaling.scale; });
    add(minimum(maximum(scaled, -FLT_MAX), FLT_MAX), [&](size_t i) { return places_[own[i]].number; });

    std::vector<size_t> indicated;
    for (size_t i = 0; i < own.size(); ++i) {
      if (!columns_[own[i]].periods.empty()) add_phases(own[i], columns(held, i, 1), columns(missing, i, 1));
      if (columns_[own[i]].has_indicator) indicated.push_back(i);
    }
    if (indicated.empty()) return;
    add(pick(missing, indicated), [&](size_t i) {
      const size_t column = own[indicated[i]];
      return places_[column].flag + 2 * columns_[column].periods.size();
    });
  }

  /// Each piece between two knots adds the part of its rise that a value has passed. A column with fewer pieces than
  /// others has flat ones for the rest.
  Tensor warped(const Columns& own, const Tensor& cells) const {
    size_t pieces = 0;
    for (const size_t column : own)
      pieces = std::max(pieces, std::max<size_t>(columns_[column].warp.knots.size(), 1) - 1);
    if (pieces == 0) return cells;
    std::vector<double> bases(own.size());
    std::vector<double> starts(own.size() * pieces);
    std::vector<double> ends(starts.size());
    std::vector<double> slopes(starts.size());
    for (size_t i = 0; i < own.size(); ++i) {
      const auto& [knots, lifts] = columns_[own[i]].warp;
      if (!lifts.empty()) bases[i] = lifts.front();
      for (size_t knot = 1, at = i * pieces; knot < knots.size(); ++knot, ++at) {
        starts[at] = knots[knot - 1];
        ends[at] = knots[knot];
        slopes[at] = (lifts[knot] - lifts[knot - 1]) / (ends[at] - starts[at]);
      }
    }
    const Tensor repeated = pick(cells, starts.size(), [&](size_t at) { return at / pieces; });
    const Tensor from = constants(cells, starts);
    const Tensor passed = minimum(maximum(repeated, from), constants(cells, ends)) - from;
    return cells + constants(cells, bases) + sum(in_runs(passed * constants(cells, slopes), pieces), -1);
  }

  void add_phases(size_t index, const Tensor& seconds, const Tensor& missing) {
    const Tensor turns = seconds / constants(seconds, columns_[index].periods);
    const Tensor whole = cast(turns + where(turns < 0, -0.5, 0.5), Type::integer);  // tract cannot round a float64
    const Tensor angle = cast((turns - whole) * (2 * std::numbers::pi), Type::real);
    add(where(missing, 0, sin(angle)), [&](size_t cycle) { return places_[index].flag + 2 * cycle; });
    add(where(missing, 0, cos(angle)), [&](size_t cycle) { return places_[index].flag + 2 * cycle + 1; });
  }

  const Figures& figures_;
  const std::vector<FeatureColumn>& columns_;
  std::vector<InputPlace> places_;
  std::vector<Tensor> parts_;
  std::vector<size_t> sources_;  ///< for each input, its place among the parts' elements
  size_t filled_ = 0;
};

}  // namespace

std::pair<std::vector<Port>, Tensor> find_group(const Features& features, graph::Nodes& nodes) {
  const Row row(features, nodes);
  return {row.ports(), cast(row.choice(features.per_column().value_or(0)), Type::integer)};
}

EncodedRow encode_row(const Figures& figures, graph::Nodes& nodes) {
  const Features& features = figures.model().features;
  const Row row(features, nodes);
  EncodedRow encoded{row.ports(), Encoder(figures, features, row).inputs()};
  if (const std::optional<size_t> index = features.offset_column()) {
    const FeatureColumn& column = features.columns[*index];
    const Tensor cell = row.numbers({*index});
    const bool is_exposure = column.role == Role::exposure;
    const Tensor offset = is_exposure ? log(cell) : cell;
    const auto shift_of = [&](const Model& model, size_t /*only*/) {
      return model.features.columns[*index].scaling.shift;
    };
    encoded.offset = cast((offset - figures.short_list(cell, 1, shift_of)) / column.scaling.scale, Type::real);
    encoded.is_usable =
        is_exposure ? (cell > 0) & (cell < kLargestExposure) : cell * cell <= kLargestOffset * kLargestOffset;
  }
  if (const int64_t tokens = tokens_of(features); tokens > 0) {
    const Tensor ids =
        cast(row.numbers(indices_where(features.columns.size(),
                                       [&](size_t i) { return features.is_arranged(features.columns[i]); })),
             Type::real);
    const Tensor are_known = max(where((ids >= 0) & (ids < tokens) & equal(floor(ids), ids), 0.0, 1.0), 1, true) < 1;
    encoded.is_usable = encoded.is_usable ? *encoded.is_usable & are_known : are_known;
  }
  return encoded;
}

}  // namespace manyfit::portable
