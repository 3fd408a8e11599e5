// What the networks that a run names ask of its table.
#pragma once

#include <optional>
#include <set>

#include <manyfit/options.hpp>

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// For FeatureOptions. Perceptrons want none.
std::optional<Arrangement> wanted_arrangement(const Options& options);
std::set<Channels> channels_of(const Options& options);
bool takes_scaled_targets(const Options& options);

/// Refuses the networks of `trial` unless a table that was prepared for those of `run` serves them too.
void require_prepared(const Options& run, const Options& trial);

/// Refuses to take a batch in parts for a network that mixes its rows.
void require_whole_batches(const Options& options, size_t row_devices);

/// Warns of texts that seem to take the wrong axis of such rows for the channels. They would train, and badly.
void notice_misread_axes(const Options& options, const graph::Shape& row, const Notify& notify);

}  // namespace manyfit
