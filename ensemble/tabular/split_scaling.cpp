#include "ensemble/tabular/split_scaling.hpp"

#include "ensemble/tabular/channel_scaling.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// From the scaling that `features` has to that of each column in `own`.
std::vector<Rescale> rescale_to(std::span<const Scaling> own, const Features& features) {
  const auto to_own = [&](size_t column) -> Rescale {
    const Scaling& shared = features.columns[column].scaling;
    Scaling wanted = own[column];
    // No weights could absorb a factor on a variance that comes from a softplus.
    if (features.objective.link() == Link::variance && features.columns[column].role == Role::target)
      wanted.scale = shared.scale;
    // The user's loss has one scaling built in.
    if (!features.own_loss.name.empty() && features.columns[column].role == Role::target) wanted = shared;
    return {static_cast<float>(shared.scale / wanted.scale), static_cast<float>(wanted.apply(shared.shift))};
  };
  std::vector<Rescale> rescale;
  for (size_t column = 0; column < features.columns.size(); ++column) {
    if (features.columns[column].inputs().numbers > 0) rescale.push_back(to_own(column));
  }
  rescale.resize(features.inputs());
  for (const size_t target : features.targets) rescale.push_back(to_own(target));
  rescale.resize(features.inputs() + features.objective.columns_of_y(static_cast<int>(features.targets.size())));
  if (const std::optional<size_t> offset = features.offset_column()) rescale.back() = to_own(*offset);
  return rescale;
}

std::vector<Scaling> scalings_of(const Features& of) { return collect<Scaling>(of.columns, &FeatureColumn::scaling); }

/// `own` has the split's scaling of all columns but the arranged ones.
void set_rescales(const Table& table, const Features& features, const ScalingPlan& plan, std::span<const Scaling> own,
                  Split& split) {
  if (!features.arrangement) {
    split.rescales[Channels::last] = rescale_to(own, features);
    return;
  }
  const ChannelStatistics statistics(table, features, split.train);
  for (const Channels channels : plan.channels) {
    std::vector<Scaling> scalings(own.begin(), own.end());
    statistics.scale(channels, scalings);
    split.rescales[channels] = rescale_to(scalings, features);
  }
}

}  // namespace

void fit_scalings(const Table& table, Features& features, const ScalingPlan& plan, std::span<Split> splits) {
  features.fit_warps(table, splits[0].train);
  features.fit_scaling(table, splits[0].train, plan.rules);
  if (features.arrangement) {
    ChannelStatistics(table, features, splits[0].train).fit_shared(features);
  } else if (splits.size() == 1) {
    return;
  }
  std::vector<std::vector<Scaling>> scalings;
  for (Features own = features; const Split& split : splits) {
    own.fit_scaling(table, split.train, plan.rules);
    scalings.push_back(scalings_of(own));
    for (size_t column = 0; column < own.columns.size(); ++column) {
      if (own.columns[column].scaling.scale < features.columns[column].scaling.scale)
        features.columns[column] = own.columns[column];
    }
  }
  for (size_t i = 0; i < splits.size(); ++i) set_rescales(table, features, plan, scalings[i], splits[i]);
}

void fit_own_scaling(const Table& table, const Features& features, const ScalingPlan& plan, Split& split) {
  Features own = features;
  own.fit_scaling(table, split.train, plan.rules);
  set_rescales(table, features, plan, scalings_of(own), split);
}

}  // namespace manyfit
