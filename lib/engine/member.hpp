// What an engine knows of one member and of the data. All of it is plain, so it can be copied to a GPU as it is.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/core/permutation.hpp"
#include "lib/core/random.hpp"
#include "lib/engine/numbers.hpp"
#include "lib/math/optimizer.hpp"

namespace manyfit {

/// Consecutive rows.
struct RowRange {
  size_t first = 0;
  size_t count = 0;

  MANYFIT_INLINE bool has(size_t row) const { return row - first < count; }
};

/// Where a member's own matrices begin, in numbers. One that all members share begins at 0.
struct DataStart {
  size_t x = 0;
  size_t y = 0;
};

/// The one copy of the data that all members share, row by row. It is borrowed, and must outlive the engine.
struct Dataset {
  size_t rows = 0;
  Numbers x{};               ///< [rows, the network's inputs]
  const float* y = nullptr;  ///< [rows, y_columns], as the network's loss says; a class is its number
  int y_columns = 0;
  /// Where the ranks divide the rows, each has all of y, and x starts at `held.first` and has only these.
  RowRange held{0, SIZE_MAX};
  /// Where members have matrices of their own, of up to `rows` each: how many numbers all of them take.
  size_t x_size = 0;
  size_t y_size = 0;
  /// In place of y, for a network that is no chain and whose loss has no weights.
  const uint8_t* y_bytes = nullptr;

  MANYFIT_INLINE Numbers y_numbers() const { return y_bytes != nullptr ? Numbers(y_bytes) : Numbers(y); }
  MANYFIT_INLINE Dataset from(DataStart start) const {
    const Numbers own_y = y_numbers() + start.y;
    return {rows, x + start.x, own_y.floats, y_columns, held, 0, 0, own_y.bytes};
  }
  MANYFIT_INLINE bool is_divided() const { return held.count != SIZE_MAX; }
};

/// Some rows of the dataset, repeats allowed. The list is borrowed, and members with the same rows share one.
struct Rows {
  uint32_t count = 0;
  const uint32_t* list = nullptr;  ///< none stands for 0, 1, 2, ...

  MANYFIT_INLINE uint32_t operator[](uint32_t i) const { return list != nullptr ? list[i] : i; }
};

/// value * scale + shift.
struct Rescale {
  float scale = 1;
  float shift = 0;
};

/// What a sum over rows of this weight is multiplied by, to give their mean. Rows without weight teach nothing.
MANYFIT_INLINE double reciprocal_or_zero(double weight) { return weight > 0 ? 1 / weight : 0; }

/// Losses are kept as sums, and divided once, so that parts add up whatever their sizes.
struct LossSum {
  double sum = 0;
  double weight = 0;  ///< of the rows: their count, unless they have weights

  MANYFIT_INLINE double mean() const { return sum * reciprocal_or_zero(weight); }
  MANYFIT_INLINE void add(LossSum more) { *this = {sum + more.sum, weight + more.weight}; }
};

/// The rows of one step: `size` places of an epoch's order, from `first`.
struct Batch {
  int64_t epoch;
  uint32_t first;
  uint32_t size;
};

/// The rows of a batch that one device holds.
struct BatchShard {
  Rows rows{};
  const uint32_t* places = nullptr;  ///< of each in the whole batch, which matters to dropout
  double scale = 0;                  ///< Member::loss_scale of the whole batch
};

/// A stretch of a member's vector, from where the one before ends, whose parameters are in one group.
struct GroupStretch {
  size_t end;
  size_t group;
};

/// Which of a member's validation rows are meant.
enum class Half : uint8_t { first, second, both };

struct Member {
  Random random{};
  Optimizer optimizer{};
  double dropout = 0;
  uint32_t batch_size = 64;
  bool shuffle = true;
  Rows train{};
  Rows valid{};
  /// For a member with scaling of its own: one entry for each input, then for each column of y, applied to the
  /// dataset's rows as they are gathered (not to a caller's Inputs). Borrowed and shared like a list of rows.
  const Rescale* rescale = nullptr;
  int64_t dropout_fade = 0;  ///< over this many steps at the end of the schedule, the dropout rate falls evenly to zero
  double row_weight = 1;     ///< the mean over its training rows
  uint32_t first_half = 0;   ///< how many rows of `valid` are in it; halves need a list
  Half validates_on = Half::both;
  int64_t skipped_batches = 0;  ///< so that it can begin an epoch of new data at any step
  DataStart data_start{};
  bool drops_last = false;          ///< whether an epoch leaves out its short batch
  bool sums_across_epochs = false;  ///< if so, only the caller clears `epoch_loss`

  // The engine keeps these two up to date.
  int64_t step = 0;      ///< steps taken
  LossSum epoch_loss{};  ///< of the steps so far in the epoch of the last one

  MANYFIT_INLINE int64_t steps_per_epoch() const {
    return (int64_t{train.count} + (drops_last ? 0 : batch_size - 1)) / batch_size;
  }

  /// What a batch's weighted sum of losses is multiplied by. Dividing by the batch's own weight would shrink just the
  /// batches that have the heavy rows, and lead to another optimum.
  MANYFIT_INLINE double loss_scale(uint32_t rows) const { return reciprocal_or_zero(rows * row_weight); }

  MANYFIT_INLINE Rows validation_rows() const {
    if (validates_on == Half::both) return valid;
    return validates_on == Half::first ? Rows{first_half, valid.list}
                                       : Rows{valid.count - first_half, valid.list + first_half};
  }

  MANYFIT_INLINE double dropout_at(int64_t at) const {
    const int64_t left = optimizer.schedule.total_steps - at;
    if (dropout_fade == 0 || left >= dropout_fade) return dropout;
    return left > 0 ? dropout * static_cast<double>(left) / static_cast<double>(dropout_fade) : 0;
  }

  /// The last batch of an epoch may be short.
  MANYFIT_INLINE Batch next_batch() const {
    const int64_t batches = step + skipped_batches;
    const auto first = static_cast<uint32_t>(batches % steps_per_epoch()) * batch_size;
    return {batches / steps_per_epoch(), first, at_most_left(first)};
  }

  MANYFIT_INLINE Permutation order(int64_t epoch) const {
    return {train.count, random.draw(Purpose::row_order, epoch)};
  }

  /// The row at `place` in the epoch that has this order.
  MANYFIT_INLINE uint32_t training_row(const Permutation& epoch_order, uint32_t place) const {
    return train[shuffle ? epoch_order(place) : place];
  }

  MANYFIT_INLINE void finish_step(const Batch& batch, LossSum loss) {
    if (batch.first == 0 && !sums_across_epochs) epoch_loss = {};
    epoch_loss.add(loss);
    ++step;
  }

 private:
  MANYFIT_INLINE uint32_t at_most_left(uint32_t first) const {
    return train.count - first < batch_size ? train.count - first : batch_size;
  }
};

}  // namespace manyfit
