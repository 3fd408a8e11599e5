#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ensemble/training/data/split.hpp"
#include "lib/engine/replicas.hpp"
#include "lib/math/loss.hpp"

namespace manyfit {

/// The arrays that all members learn from, and which rows each of them takes.
struct TrainingData {
  Dataset arrays{};
  Objective objective{};
  int targets = 1;
  double trivial_loss = 0;  ///< of a network whose outputs are all zero
  int scaled_inputs = 0;    ///< so many inputs come first, and only they can have a split's own scaling

  std::vector<Split> splits{};               ///< members take them in turn by id
  std::optional<Split> refit{};              ///< all rows that any split has, to train on
  std::optional<uint64_t> bootstrap_seed{};  ///< with one, each member draws its rows from its split

  /// If more than one, so many devices, in this process or in all, each have some of the rows and all the members.
  size_t row_devices = 1;
  size_t divided_rows = 0;  ///< the first so many; the last device has the others on top

  /// If there are any, each member belongs to one and takes its splits. They have the same arrays.
  std::vector<TrainingData> groups{};

  const TrainingData& of_group(size_t group) const { return groups.empty() ? *this : groups[group]; }
  /// The same data where its rows are those of `all` from `first` on.
  TrainingData within(const Dataset& all, uint32_t first) const;

  /// With groups, whether any does.
  bool validates() const;
  bool refits() const;
  const Split& split_of(int id, bool for_refit = false) const {
    return for_refit ? *refit : splits[id % splits.size()];
  }
  /// The same, or the member's bootstrap draw from it, which lives only as long as it is held.
  std::shared_ptr<const Split> rows_of(int id, bool for_refit = false) const;
  double mean_weight(const RowList& rows) const;

  /// Of the lists of rows that members share.
  size_t list_bytes() const;
  /// Of those that each member has to itself.
  size_t own_list_bytes() const;

  bool divides_rows() const { return row_devices > 1; }
  /// The ranks that divide the rows, and those that divide the members. One of the two is this process alone.
  const World& row_holders() const { return divides_rows() ? world() : alone(); }
  const World& member_holders() const { return divides_rows() ? alone() : world(); }
  /// This process's rows among its `devices`.
  Division division(size_t devices, size_t passes) const;
};

}  // namespace manyfit
