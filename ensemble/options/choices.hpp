// The choices that options offer beside those of lib/math and lib/engine, and the limits of their numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <manyfit/task.hpp>

#include "lib/core/names.hpp"

namespace manyfit {

// A model's records are held whole in memory, by every rank and by whoever loads it.
constexpr int kMaxMembers = 500'000;
constexpr int kMaxSettings = 200'000;
constexpr int kMaxTrials = 20'000;
constexpr int kMaxStages = 100'000;  ///< of all lineages together
constexpr int kMaxFolds = 10'000;

inline Names names_of(Task /*tag*/) { return kNames<"regression", "classification">; }

/// `standard`: mean and population standard deviation. `robust`: median and interquartile range. `none`: as it is.
/// `smooth`: robust inputs, which the network then clips smoothly; targets are standard, unless the loss is robust.
enum class Scale : uint8_t { standard, robust, smooth, none, ranked };
inline Names names_of(Scale /*tag*/) { return kNames<"standard", "robust", "smooth", "none", "ranked">; }
inline bool clips(Scale scale) { return scale == Scale::smooth || scale == Scale::ranked; }

/// The axis of a row along which each place has a scaling of its own. Token ids have none.
enum class Channels : uint8_t { last, first, none };
inline Names names_of(Channels /*tag*/) { return kNames<"last", "first", "none">; }

/// A row with one axis is one channel of steps to a convolution, and as many features to anything else.
inline size_t count_channels(std::span<const int64_t> row_shape, Channels channels) {
  if (channels == Channels::last) return row_shape.back();
  return channels == Channels::first && row_shape.size() > 1 ? row_shape.front() : 1;
}

enum class Recipe : uint8_t { tuned, plain };
inline Names names_of(Recipe /*tag*/) { return kNames<"tuned", "plain">; }

enum class Search : uint8_t { grid, random, halving, pbt };
inline Names names_of(Search /*tag*/) { return kNames<"grid", "random", "halving", "pbt">; }

enum class Keep : uint8_t { best, greedy, all };
inline Names names_of(Keep /*tag*/) { return kNames<"best", "greedy", "all">; }

enum class SplitBy : uint8_t { members, data };
inline Names names_of(SplitBy /*tag*/) { return kNames<"members", "data">; }

enum class LrScaling : uint8_t { none, linear, sqrt };
inline Names names_of(LrScaling /*tag*/) { return kNames<"none", "linear", "sqrt">; }

}  // namespace manyfit
