// What the writer and the reader of a stack's file agree on.
#pragma once

#include <array>
#include <utility>

#include "lib/engine/engine.hpp"

namespace manyfit {

constexpr int kStackVersion = 1;

/// A row of the tensor "members".
struct StoredMember {
  static constexpr size_t kSettings = 11;  ///< the first columns, which training leaves alone
  static constexpr size_t kColumns = 18;
  using Row = std::array<double, kColumns>;

  double id, optimizer, lr, weight_decay, momentum, beta1, beta2, epsilon, clip, average, dropout;
  double step, skipped_batches, rows, batch_size, drops_last, loss_sum, loss_weight;
};

/// The tensors [N, length] beside the weights, each of which is left out while it is all zeros or of no use.
inline constexpr std::pair<Part, const char*> kStoredParts[]{{Part::first_moment, "first_moment"},
                                                             {Part::second_moment, "second_moment"},
                                                             {Part::gradient, "gradient"},
                                                             {Part::weights, "latest_weights"},
                                                             {Part::best_weights, "best_weights"}};

}  // namespace manyfit
