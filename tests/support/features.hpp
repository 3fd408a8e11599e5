#pragma once

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// Chosen and scaled on all usable rows.
inline Features fit_features(const Table& table, const FeatureOptions& options, const Notify& notify = {}) {
  Features features = Features::choose(table, options, notify);
  features.fit_scaling(table);
  return features;
}

}  // namespace manyfit
