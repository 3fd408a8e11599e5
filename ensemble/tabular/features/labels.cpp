#include "ensemble/tabular/features/labels.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// A float32 0.1 is 0.10000000149011612 once it is widened, and both spell one category.
double unwidened(double value) {
  const auto narrow = static_cast<float>(value);
  if (static_cast<double>(narrow) != value || value == std::trunc(value)) return value;
  return parse_plain_number(fmt::format("{}", narrow), '.').value_or(value);
}

std::optional<double> value_of(std::string_view label) {
  constexpr double kLargestExact = 0x1p53;  // longer codes would round to one another
  std::optional<double> value = parse_plain_number(label, '.');
  if (!value) value = parse_plain_number(label, ',');
  return value && std::abs(*value) < kLargestExact ? std::optional(unwidened(*value)) : std::nullopt;
}

/// Each program has its own way to write a timestamp, though all start with 2024-01-31.
std::optional<double> moment_of(std::string_view label) {
  const bool starts_as_date = label.size() >= 10 && label[4] == '-' && label[7] == '-';
  return starts_as_date ? parse_date(label, DateOrder::ymd) : std::nullopt;
}

template <class Key>
void add_unless_ambiguous(std::map<Key, std::optional<size_t>>& index, Key key, size_t position) {
  if (const auto [entry, is_new] = index.emplace(std::move(key), position); !is_new) entry->second.reset();
}

}  // namespace

void sort_labels(std::vector<std::string>& labels) {
  std::ranges::sort(labels);
  if (std::ranges::all_of(labels, [](const std::string& label) { return value_of(label).has_value(); })) {
    std::ranges::sort(labels, {},
                      [](const std::string& label) { return std::pair(*value_of(label), std::string_view(label)); });
  }
}

LabelIndex::LabelIndex(std::span<const std::string> labels) {
  for (size_t i = 0; i < labels.size(); ++i) {
    exact_.intern(labels[i]);
    add_unless_ambiguous(folded_, fold_label(labels[i]), i);
    if (const std::optional<double> value = value_of(labels[i])) add_unless_ambiguous(by_value_, *value, i);
    if (const std::optional<double> moment = moment_of(labels[i])) add_unless_ambiguous(by_moment_, *moment, i);
  }
  // Databases and NumPy write truth values as 1 and 0.
  const auto is_truth = [](const std::string& label) { return is_one_of(label, {"true", "false"}); };
  if (!std::ranges::all_of(labels, is_truth)) return;
  for (size_t i = 0; i < labels.size(); ++i)
    add_unless_ambiguous(by_value_, is_one_of(labels[i], {"true"}) ? 1.0 : 0.0, i);
}

std::optional<size_t> LabelIndex::find(std::string_view label) const {
  if (const std::optional<uint32_t> code = exact_.find(label)) return *code;
  if (const std::optional<double> value = value_of(label)) {
    const auto found = by_value_.find(*value);
    return found == by_value_.end() ? std::nullopt : found->second;
  }
  if (const std::optional<double> moment = moment_of(label)) {
    const auto found = by_moment_.find(*moment);
    return found == by_moment_.end() ? std::nullopt : found->second;
  }
  const auto found = folded_.find(fold_label(label));
  return found == folded_.end() ? std::nullopt : found->second;
}

}  // namespace manyfit
