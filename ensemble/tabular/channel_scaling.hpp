// The scaling of arranged columns. Members share them as they are, so that bytes can stay bytes and ids ids, and so
// that networks with unlike channels can train side by side. Each member then scales them by its own channels.
#pragma once

#include <span>
#include <vector>

#include "ensemble/tabular/features/features.hpp"
#include "lib/io/table/moments.hpp"

namespace manyfit {

/// What the arranged columns hold in some of the usable rows.
class ChannelStatistics {
 public:
  ChannelStatistics(const Table& table, const Features& features, std::span<const uint32_t> usable_rows);

  /// Gives each arranged column among `scalings` that of its channel.
  void scale(Channels channels, std::span<Scaling> scalings) const;
  /// Fits what all members share: the fill values, and a scaling for any channel that floats would blur as it is.
  void fit_shared(Features& features) const;

 private:
  Moments pooled(std::span<const size_t> channel) const;
  Scaling scaling_of(std::span<const size_t> channel) const;

  const Features& features_;
  std::vector<Cells> cells_;
  RowMask rows_;
  std::vector<Moments> moments_;  ///< by column
};

}  // namespace manyfit
