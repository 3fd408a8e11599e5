#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ensemble/model/model.hpp"
#include "lib/engine/backend.hpp"

namespace manyfit {

/// Runs some of a model's members on encoded rows, in bounded memory.
class Predictor {
 public:
  /// What some members say of some rows: scaled values, or the probabilities of the classes.
  struct Piece {
    size_t first_member;  ///< a place in members()
    size_t members;
    size_t first_row;
    size_t rows;
    size_t outputs;
    std::span<const float> values;  ///< [members, rows, outputs]

    std::span<const float> of(size_t index) const { return values.subspan(index * rows * outputs, rows * outputs); }
  };

  /// Of all members that have weights. The model must outlive it.
  Predictor(const Model& model, const BackendRequest& request);
  /// `members` are positions in the model's members.
  Predictor(const Model& model, const BackendRequest& request, std::span<const size_t> members);

  const Model& model() const { return model_; }

  /// Positions in the model's members, stack after stack.
  const std::vector<size_t>& members() const { return members_; }

  /// A stretch of rows meets all members, in the order of members(), before the next stretch meets any.
  void run(const float* x, Rows rows, const std::function<void(const Piece&)>& take);

 private:
  const Model& model_;
  std::vector<size_t> members_;
  std::vector<std::unique_ptr<Engine>> engines_;
};

}  // namespace manyfit
