// The rows that one member trains and validates on.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "ensemble/options/settings.hpp"
#include "lib/engine/member.hpp"

namespace manyfit {

using RowList = std::vector<uint32_t>;

struct Split {
  RowList train;
  RowList valid{};
  /// From the data's scaling to that of `train`, for networks with these channels. None if the two are the same.
  std::map<Channels, std::vector<Rescale>> rescales{};
  RowList halved{};         ///< `valid` again, as one half and then the other
  uint32_t first_half = 0;  ///< how many rows it has
  double row_weight = 1;    ///< the mean over `train`

  std::span<const Rescale> rescale(Channels channels) const {
    return rescales.empty() ? std::span<const Rescale>() : rescales.at(channels);
  }
};

/// What a division must respect. Each list is empty, or numbers something from 0 for every row of the dataset.
struct RowKeys {
  RowList label{};  ///< each fold gets its part of every class
  RowList group{};  ///< a group stays on one side
  RowList time{};   ///< training comes before validation, and a moment stays on one side
};

RowList row_range(size_t first, size_t count);
/// For an engine; the list must outlive it.
Rows view_of(const RowList& rows);

/// Spread evenly.
RowList thinned(const RowList& rows, size_t most);
/// Spread evenly, and few: training rows flatter a member, so they are not worth much time.
RowList some_training_rows(const Split& split);
/// Its validation rows, half after half, or, without any, some training rows; no more than `most`.
RowList scoring_rows(const Split& split, size_t most = SIZE_MAX);
/// How many of those the first half has.
size_t scoring_rows_of_first_half(const Split& split, size_t most);

/// Cuts the validation rows in two halves that are alike, and yet say nothing of each other's noise: a group stays on
/// one side, and so does a stretch of time. The second half is never empty.
void halve(Split& split, const RowKeys& keys);

/// Draws the training rows again, with replacement. Without validation rows of its own, those never drawn validate.
Split bootstrap(const Split& split, Random member);

}  // namespace manyfit
