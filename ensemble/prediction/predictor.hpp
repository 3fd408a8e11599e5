#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ensemble/model/model.hpp"
#include "ensemble/prediction/head.hpp"
#include "lib/engine/backend.hpp"
#include "lib/engine/weighing.hpp"

namespace manyfit {

/// Runs some of a model's members on encoded rows, in bounded memory.
class Predictor {
 public:
  /// What some members forecast for some rows.
  struct Piece {
    size_t first_member;  ///< a place in members()
    size_t members;
    size_t first_row;
    size_t rows;
    size_t width;
    std::span<const float> values;  ///< [members, rows, width]
    std::optional<size_t> half{};   ///< of the members' validation rows, if these are such

    std::span<const float> of(size_t index) const { return values.subspan(index * rows * width, rows * width); }
  };

  using Take = std::function<void(const Piece&)>;
  /// May read or replace the networks' outputs, [members, rows, outputs], from which a piece is about to be made.
  using Intercept = std::function<void(const Piece&, std::span<float>)>;
  using WeightsOf = std::function<std::span<const float>(const MemberState&)>;

  /// Of all members that have weights. The model must outlive it.
  Predictor(const Model& model, const BackendRequest& request, const Notify& warn = {});
  /// `members` are positions in the model's members.
  Predictor(const Model& model, const BackendRequest& request, std::span<const size_t> members,
            const WeightsOf& weights_of = &MemberState::weights, const Notify& warn = {});

  const Model& model() const { return model_; }
  const Head& head() const { return head_; }
  Tempering tempering() const { return {static_cast<float>(model_.temperature), model_.logit_shifts}; }

  /// Positions in the model's members, stack after stack.
  const std::vector<size_t>& members() const { return members_; }

  /// What its engines' weights take.
  size_t bytes() const;
  bool uses_gpu() const { return uses_gpu_; }

  /// A stretch of rows meets all members, in the order of members(), before the next stretch meets any. Of y, only an
  /// offset is read. If the ranks divide the data, all must call this, and all get every row.
  void run(const Dataset& data, Rows rows, const Take& take, const Intercept& intercept = {});

 private:
  const Model& model_;
  Head head_;
  std::vector<size_t> members_;
  std::vector<std::unique_ptr<Engine>> engines_;
  bool uses_gpu_ = false;
};

/// The multiply-adds, or their like, for all members to predict one row.
double cost_of_predicting(const Model& model);

/// What it takes to run all members that have weights.
Work work_of_predicting(const Model& model, size_t rows);

/// The same members in the order of Predictor::members().
std::vector<size_t> stack_after_stack(const Model& model, std::span<const size_t> members);

}  // namespace manyfit
