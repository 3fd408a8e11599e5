#pragma once

#include <filesystem>
#include <vector>

#include <manyfit/options.hpp>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// A model that --init goes on from. New members take its members in turn by id.
class WarmStart {
 public:
  explicit WarmStart(const std::filesystem::path& path);

  /// The model's targets, loss, scaling and shapes, where the options have none.
  Options fill(Options options) const;
  /// The model's encoding, which its weights were made for, with the rows and weights of `chosen`.
  Features adopt(const Features& chosen) const;
  /// Refuses another network than the one that member `id` starts from.
  void check(const Network& network, int id) const;
  int members() const { return static_cast<int>(usable_.size()); }
  const std::vector<float>& weights(int id) const { return source(id).weights; }

 private:
  const TrainedMember& source(int id) const { return model_.members[usable_[id % usable_.size()]]; }

  Model model_;
  std::vector<size_t> usable_;
};

}  // namespace manyfit
