#include "ensemble/tabular/channel_scaling.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/tabular/features/arrangement.hpp"
#include "ensemble/tabular/features/bounds.hpp"
#include "ensemble/tabular/features/matched.hpp"
#include "ensemble/tabular/features/ranges.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

/// Whether floats keep four digits of the differences between such values, and their products stay finite.
bool fits_floats(Scaling scaling) {
  constexpr double kFarthestCentre = 1024;
  constexpr double kWidest = 1e15;
  return std::abs(scaling.shift) <= kFarthestCentre * scaling.scale && scaling.scale < kWidest &&
         scaling.scale > 1 / kWidest;
}

}  // namespace

ChannelStatistics::ChannelStatistics(const Table& table, const Features& features,
                                     std::span<const uint32_t> usable_rows)
    : features_(features),
      cells_(match_cells(features, data_of(table), Encode::inputs_and_targets)),
      rows_(rows_to_fit(features, cells_, usable_rows)),
      moments_(cells_.size()) {
  const auto arranged =
      indices_where(cells_.size(), [&](size_t i) { return features.is_arranged(features.columns[i]); });
  for (const size_t i : arranged) {
    const FeatureColumn& column = features.columns[i];
    if (const Range allowed = allowed_range(column); !allowed.holds(column.min) || !allowed.holds(column.max))
      cells_[i] = cells_[i].transformed([&](double value) { return std::clamp(value, allowed.low, allowed.high); });
  }
  const auto found = moments_of(collect<const Cells*>(arranged, [&](size_t i) { return &cells_[i]; }), rows_);
  for (size_t i = 0; i < arranged.size(); ++i) moments_[arranged[i]] = found[i];
}

Moments ChannelStatistics::pooled(std::span<const size_t> channel) const {
  Moments all;
  for (const size_t column : channel) {
    if (moments_[column].count > 0) all.merge(moments_[column]);
  }
  return all;
}

Scaling ChannelStatistics::scaling_of(std::span<const size_t> channel) const {
  constexpr size_t kEnoughForQuartiles = 1 << 18;
  if (features_.scale == Scale::none) return {};
  const Moments all = pooled(channel);
  const bool is_flat = all.count == 0 || differ_by_rounding(all.min, all.max) || all.deviation() == 0;
  Scaling scaling{all.mean, is_flat ? 1 : all.deviation()};
  if (features_.scale == Scale::standard || is_flat) return scaling;

  // A channel that is mostly one value has no spread between its quartiles, and keeps its standard deviation.
  std::vector<double> sample = sample_of(channel, cells_, rows_, kEnoughForQuartiles);
  if (sample.empty()) return scaling;
  scaling.shift = quantile(sample, 0.5);
  const Range middle{quantile(sample, 0.25), quantile(sample, 0.75)};
  if (!differ_by_rounding(middle.low, middle.high) && middle.high - middle.low > 1e-30 * (all.max - all.min))
    scaling.scale = middle.high - middle.low;
  return scaling;
}

void ChannelStatistics::scale(Channels channels, std::span<Scaling> scalings) const {
  if (channels == Channels::none) return;
  for (const std::vector<size_t>& channel : columns_by_channel(features_, channels)) {
    const Scaling own = scaling_of(channel);
    for (const size_t column : channel) {
      if (features_.columns[column].scaling != features_.columns[channel.front()].scaling) {
        refuse(
            "The values around the column {} are too large beside their spread to be shared by networks whose "
            "channels lie on different axes. Subtract their mean first, or train those networks apart.",
            excerpt(features_.columns[column].name));
      }
      scalings[column] = own;
    }
  }
}

void ChannelStatistics::fit_shared(Features& features) const {
  const Arrangement& arrangement = *features_.arrangement;
  for (const std::vector<size_t>& channel : columns_by_channel(features_, arrangement.channels)) {
    const Moments all = pooled(channel);
    const Scaling scaling = scaling_of(channel);
    for (const size_t i : channel) {
      FeatureColumn& column = features.columns[i];
      column.fill = moments_[i].count > 0 ? moments_[i].mean : all.mean;
      if (column.missing == cells_[i].rows()) column.mean = column.min = column.max = column.fill;
      column.scaling = arrangement.tokens > 0 || fits_floats(scaling) ? Scaling{} : scaling;
      column.channel_span = std::max(all.max - all.min, static_cast<double>(arrangement.tokens));
    }
  }
}

}  // namespace manyfit
