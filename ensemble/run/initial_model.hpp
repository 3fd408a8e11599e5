#pragma once

#include <filesystem>

#include "ensemble/model/model.hpp"
#include "ensemble/tabular/history.hpp"

namespace manyfit {

/// The model of a warm start, or none if the path is empty. New members take its members in turn by id.
class InitialModel {
 public:
  explicit InitialModel(const std::filesystem::path& path);

  /// What is added borrows its weights.
  History added_to(History history) const;
  /// Refuses members of the run that have another network than the one that they start from.
  void check(const MemberSet& run, std::span<const size_t> members) const;
  /// Members that go on from the tuned recipe's mix keep its proportions, since it has some that are poor alone.
  void pass_on_shares(MemberSet& run) const;

 private:
  Model model_;  ///< with only the members that have weights
};

}  // namespace manyfit
