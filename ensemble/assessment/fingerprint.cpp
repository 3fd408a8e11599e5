#include "ensemble/assessment/fingerprint.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "lib/core/vectors.hpp"
#include "lib/io/bytes/crc.hpp"

namespace manyfit {
namespace {

constexpr int kTargetBits = 23;
constexpr int64_t kOfTargets = (int64_t{1} << kTargetBits) - 1;

/// Gives a row a key of 63 bits, whose last ones come from its targets and the others from its inputs.
class RowKeyMaker {
 public:
  RowKeyMaker(const Features& features, const Dataset& data, bool has_targets)
      : data_(data), inputs_(features.inputs()), targets_(has_targets ? features.targets.size() : 0) {}

  int64_t operator()(size_t row) {
    data_.x.read((row - data_.held.first) * inputs_.size(), 0, inputs_.size(), inputs_.data());
    std::copy_n(data_.y + row * data_.y_columns, targets_.size(), targets_.begin());
    return static_cast<int64_t>(hash_of(inputs_) >> (kTargetBits + 1) << kTargetBits |
                                hash_of(targets_) >> (64 - kTargetBits));
  }

 private:
  /// Values are rounded to 1/1024 of their scale, so that the last digits that a file format keeps do not matter.
  static uint64_t hash_of(std::span<double> values) {
    constexpr double kRounder = 0x1.8p42;  // doubles of this size are 1/1024 apart
    for (double& value : values) value += kRounder;
    const RandomBlock mixed = philox({{extend_crc(0, values.data(), values.size())}}, 0);
    return uint64_t{mixed.word[0]} << 32 | mixed.word[1];
  }

  Dataset data_;
  std::vector<double> inputs_;
  std::vector<double> targets_;
};

/// The smallest keys, and how many rows have each.
using KeyCounts = std::map<int64_t, size_t>;

void count_key(KeyCounts& counts, int64_t key, size_t rows) {
  if (counts.size() == Fingerprint::kMostKeys && key > counts.rbegin()->first) return;
  counts[key] += rows;
  if (counts.size() > Fingerprint::kMostKeys) counts.erase(std::prev(counts.end()));
}

/// The fraction of the rows that have a twin, which is also the chance that a new row has one among them (Good 1953).
double twinned(const KeyCounts& counts, int64_t ignored_bits) {
  KeyCounts alike;
  for (const auto& [key, rows] : counts) alike[key | ignored_bits] += rows;
  double all = 0;
  double alone = 0;
  for (const auto& [key, rows] : alike) {
    all += static_cast<double>(rows);
    alone += rows == 1 ? 1 : 0;
  }
  return all > 0 ? 1 - alone / all : 0;
}

}  // namespace

RowList trained_rows(const Model& model, const TrainingData& data) {
  std::set<const Split*> splits;
  for (const MemberState& member : model.members) {
    if (member.share > 0) splits.insert(&data.split_of(member.id, member.refitted && data.refit));
  }
  std::vector<bool> trained(data.arrays.rows);
  for (const Split* split : splits) {
    for (const uint32_t row : split->train) trained[row] = true;
  }
  return indices_where<uint32_t>(trained.size(), [&](size_t row) { return trained[row]; });
}

Fingerprint fingerprint_of(const Features& features, const TrainingData& data, const RowList& rows) {
  RowKeyMaker key_of(features, data.arrays, true);
  KeyCounts counts;
  for (const uint32_t row : rows) {
    if (data.arrays.held.has(row)) count_key(counts, key_of(row), 1);
  }
  if (data.arrays.is_divided()) {
    const std::vector keys = world().concatenate(collect<int64_t>(counts, &KeyCounts::value_type::first));
    const std::vector sizes = world().concatenate(collect<size_t>(counts, &KeyCounts::value_type::second));
    counts.clear();
    for (size_t i = 0; i < keys.size(); ++i) count_key(counts, keys[i], sizes[i]);
  }
  return {collect<int64_t>(counts, &KeyCounts::value_type::first), twinned(counts, 0), twinned(counts, kOfTargets)};
}

std::optional<double> trained_fraction(const Model& model, const Dataset& data, bool has_targets) {
  const auto& [keys, twinned_rows, twinned_inputs] = model.fingerprint;
  if (keys.empty()) return std::nullopt;
  const int64_t ignored_bits = has_targets ? 0 : kOfTargets;
  const auto compared = [&](int64_t key) { return key | ignored_bits; };
  const int64_t last = keys.size() < Fingerprint::kMostKeys ? INT64_MAX : compared(keys.back());
  RowKeyMaker key_of(model.features, data, has_targets);
  double checked = 0;
  double known = 0;
  for (size_t row = 0; row < data.rows; ++row) {
    const int64_t key = compared(key_of(row));
    if (key > last) continue;
    ++checked;
    known += std::ranges::binary_search(keys, key, {}, compared) ? 1 : 0;
  }

  // The most matches that chance would give: three deviations above its mean, which is itself only an estimate.
  const double twins = has_targets ? twinned_rows : twinned_inputs;
  const auto kept = static_cast<double>(keys.size());
  const double chance = twins + (1 - twins) * 2 / (kept + 2);
  const double by_chance = checked * chance + 3 * std::sqrt(checked * chance * (1 - chance) * (1 + 2 * checked / kept));
  if (known > by_chance) return (known / checked - twins) / (1 - twins);
  constexpr size_t kLeastChecked = 5;
  const bool would_show = checked > by_chance && checked >= static_cast<double>(std::min(kLeastChecked, data.rows));
  return would_show ? std::optional(0.0) : std::nullopt;
}

}  // namespace manyfit
