// Training for a network of one ReLU layer between a few inputs and one or two outputs.
//
// Its products are so thin that a Pass spends half its time moving numbers between them. Here the hidden units lie in
// the lanes. Nothing is then transposed, and the sums of a vector of units stay in registers while the rows go by.
#pragma once

#include "lib/engine/cpu/fused/dense/tiles.hpp"
#include "lib/engine/cpu/fused/gradient_sink.hpp"
#include "lib/engine/cpu/fused/layers/take_loss.hpp"
#include "lib/engine/cpu/fused/row_reader.hpp"
#include "lib/engine/cpu/fused/shallow/shallow_copy.hpp"
#include "lib/math/activation.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

class ShallowPass {
 public:
  MANYFIT_INLINE static bool takes_at_once(uint32_t rows) { return rows <= kMostRows; }

  MANYFIT_INLINE static bool takes(const Assignment& work) {
    const LayerKernel* layers = work.layers;
    return work.is_chain && work.depth == 2 && layers[0].kind == LayerKind::dense &&
           layers[1].kind == LayerKind::dense && layers[0].activation == Activation::relu &&
           layers[1].activation == Activation::identity && layers[0].inputs <= kMostInputs &&
           layers[0].outputs <= kMostUnits && layers[1].outputs <= kMostOutputs;
  }

  /// Without an epsilon, the lanes past the last unit would divide zero by zero.
  MANYFIT_INLINE static bool takes(const Member& member) {
    return member.dropout == 0 && member.optimizer.epsilon > 1e-30;
  }

  MANYFIT_INLINE static size_t workspace_size(const Assignment& work) {
    return targets_size(work) + hidden_size(work) + (1 + ShallowCopy::kVectors) * ShallowCopy::size(work);
  }

  MANYFIT_INLINE explicit ShallowPass(const Assignment& work)
      : inputs_(work.layers[0].inputs),
        outputs_(work.layers[1].outputs),
        groups_(ShallowCopy::groups(work)),
        targets_{work.workspace, Panels::stride_for(work.data.y_columns)},
        hidden_(reinterpret_cast<Vec*>(targets_.data + targets_size(work))),
        gradient_(hidden_ + hidden_size(work) / kLanes),
        copy_(work, reinterpret_cast<float*>(gradient_) + ShallowCopy::size(work)) {}

  /// What the optimizer must be given in place of the original.
  MANYFIT_INLINE const Assignment& work() const { return copy_.work(); }

  /// As Pass::learn.
  MANYFIT_INLINE double learn(RowReader& reader, Batch batch, float scale, const GradientSink& sink) {
    double loss = 0;
    for (uint32_t done = 0; done < batch.size; done += kMostRows) {
      const auto rows = static_cast<int>(smaller<uint32_t>(batch.size - done, kMostRows));
      const uint32_t* row_numbers = reader.at(batch.first + done, rows);
      reader.prefetch(batch.first + done + rows, rows);
      loss += learn_chunk(row_numbers, rows, scale, sink);
    }
    return loss;
  }

 private:
  static constexpr int kMostRows = 64;
  static constexpr int kMostInputs = 16;
  static constexpr int kMostUnits = 256;
  static constexpr int kMostOutputs = 2;
  /// In vectors, between the values of two groups. A power of two would put them all in the same cache sets.
  static constexpr int kGroupStride = kMostRows + 4;

  MANYFIT_INLINE double learn_chunk(const uint32_t* row_numbers, int rows, float scale, const GradientSink& sink) {
    rows_ = rows;
    read_targets(row_numbers);
    with_count<kMostInputs>(inputs_, [&](auto inputs) { find_hidden<inputs>(row_numbers); });
    find_outputs();
    const double loss = take_loss(work().objective, results(), outputs_, targets_, rows, scale);
    take_output_gradient();
    with_count<kMostInputs>(inputs_, [&](auto inputs) {
      with_count<kMostOutputs>(outputs_, [&](auto outputs) { find_gradient<inputs, outputs>(); });
    });
    sink.take(0, reinterpret_cast<const float*>(gradient_), work().parameters);
    return loss;
  }

  MANYFIT_INLINE static size_t targets_size(const Assignment& work) {
    return Panels::size_for(work.data.y_columns, kMostRows);
  }
  MANYFIT_INLINE static size_t hidden_size(const Assignment& work) {
    return ShallowCopy::groups(work) * kGroupStride * kLanes;
  }

  MANYFIT_INLINE Panels results() { return {results_, size_t{kMostOutputs} * kPanel}; }
  MANYFIT_INLINE const Vec* weights_of(size_t group) const {
    return reinterpret_cast<const Vec*>(work().weights) + group * (inputs_ + 1 + outputs_);
  }

  /// One number at a time, which for so few is sooner done than `gather`. Spare lanes repeat the last row.
  MANYFIT_INLINE void read_targets(const uint32_t* row_numbers) {
    const int rows = rows_;
    const int columns = work().data.y_columns;
    for (int column = 0; column < columns; ++column) {
      const RowSource from{work().data.y + column, columns, row_numbers};
      for (int lane = 0; lane < rows; lane += kLanes) {
        float* to = targets_.at(column, lane);
        const int last = smaller(rows - lane, kLanes) - 1;
        *targets_.vector(column, lane) = Vec(*from[lane + last]);
#pragma GCC unroll 16
        for (int i = 0; i < last; ++i) to[i] = *from[lane + i];
      }
    }
    if (const Rescale* by = work().member->rescale) rescale(targets_, columns, rows, by + inputs_);
  }

  [[gnu::noinline]] void widen_rows(const uint32_t* row_numbers) {
    for (int row = 0; row < rows_; ++row) work().data.x.read(size_t{row_numbers[row]} * inputs_, 0, inputs_, x_[row]);
  }

  /// Rows left over in the last vector repeat the last one, as they do in a Pass.
  template <int Inputs>
  [[gnu::noinline]] void find_hidden(const uint32_t* row_numbers) {
    constexpr size_t kBytes = Inputs * sizeof(float);
    const Numbers x = work().data.x;
    const int rows = ceil_div(rows_, kLanes) * kLanes;
    if (x.bytes != nullptr) {
      widen_rows(row_numbers);
    } else {
#pragma GCC unroll 4
      for (int row = 0, count = rows_; row < count; ++row)
        __builtin_memcpy(x_[row], x.floats + size_t{row_numbers[row]} * Inputs, kBytes);
    }
    if (const Rescale* by = work().member->rescale) {
      for (int row = 0; row < rows_; ++row) {
        for (int i = 0; i < Inputs; ++i) x_[row][i] = manyfit::mul_add(x_[row][i], by[i].scale, by[i].shift);
      }
    }
    for (int row = rows_; row < rows; ++row) __builtin_memcpy(x_[row], x_[rows_ - 1], kBytes);

    for (size_t group = 0; group < groups_; group += kTileVectors) {
      with_count<kTileVectors>(
          smaller<size_t>(groups_ - group, kTileVectors), [&](auto groups) __attribute__((always_inline)) {
            activate<Inputs, groups>(group, rows);
          });
    }
  }

  template <int Inputs, int Groups>
  MANYFIT_INLINE void activate(size_t group, int rows) {
    constexpr int kRows = 4;
    const Vec* weights[Groups];
    unrolled<Groups>([&](auto g) { weights[g] = weights_of(group + g); });
    Vec* hidden = hidden_ + group * kGroupStride;
#pragma GCC unroll 1
    for (int row = 0; row < rows; row += kRows) {
      Tile<kRows, Groups> tile;
      tile.each([&](int /*r*/, int g, Vec& sum) { sum = weights[g][Inputs]; });
      unrolled<Inputs>([&](auto i) {
        tile.each([&](int r, int g, Vec& sum) { sum = mul_add(Vec(x_[row + r][i]), weights[g][i], sum); });
      });
      tile.each([&](int r, int g, Vec sum) { hidden[g * kGroupStride + row + r] = activations::Relu{}(sum).value; });
    }
  }

  MANYFIT_INLINE void find_outputs() {
    for (int k = 0; k < outputs_; ++k) {
      const Vec bias(weights_of(groups_)->lanes[k]);
      for (int row = 0; row < rows_; row += kLanes) {
        Square sums;
        unrolled<kLanes>([&](auto r) { sums[r] = Vec(0); });
#pragma GCC unroll 1
        for (size_t group = 0; group < groups_; ++group) {
          const Vec onward = weights_of(group)[inputs_ + 1 + k];
          const Vec* hidden = hidden_ + group * kGroupStride + row;
          unrolled<kLanes>([&](auto r) { sums[r] = mul_add(hidden[r], onward, sums[r]); });
        }
        *results().vector(k, row) = row_sums(sums) + bias;
      }
    }
  }

  /// Its sum is the gradient of the outputs' biases.
  MANYFIT_INLINE void take_output_gradient() {
    Vec totals[kMostOutputs]{Vec(0), Vec(0)};
    for (int k = 0; k < outputs_; ++k) {
      for (int row = 0; row < rows_; row += kLanes) {
        const Vec dy = *results().vector(k, row);
        totals[k] = totals[k] + dy;
        dy.store(dy_[k] + row);
      }
    }
    gradient_[work().parameters / kLanes - 1] = Floats{sum_of_lanes(totals[0]), sum_of_lanes(totals[1])};
  }

  template <int Inputs, int Outputs>
  [[gnu::noinline]] void find_gradient() const {
    constexpr bool kInPairs = 2 * (Inputs + 4 * Outputs) <= kRegisters;  // which halves the broadcasts
    size_t group = 0;
    for (; kInPairs && group + 2 <= groups_; group += 2) find_gradient<Inputs, Outputs, kInPairs ? 2 : 1>(group);
    for (; group < groups_; ++group) find_gradient<Inputs, Outputs, 1>(group);
  }

  /// A single onward weight is the same factor in every row, and so waits until the end. Its own gradient follows from
  /// the other sums, since a ReLU that is on is linear.
  template <int Inputs, int Outputs, int Groups>
  MANYFIT_INLINE void find_gradient(size_t first_group) const {
    constexpr int kOnward = Inputs + 1;
    constexpr int kSums = Outputs == 1 ? kOnward : kOnward + Outputs;
    constexpr int kEarly = Inputs + 4 * Outputs > kRegisters ? Inputs / 2 : 0;  // sums that the registers cannot keep
    if constexpr (kEarly > 0) sum_rows<Inputs, Outputs, Groups, 0, kEarly>(first_group);
    sum_rows<Inputs, Outputs, Groups, kEarly, kSums>(first_group);
    for (size_t group = first_group; Outputs == 1 && group < first_group + Groups; ++group) {
      const Vec* weights = weights_of(group);
      Vec* gradient = gradient_ + group * (kOnward + Outputs);
      Vec by_onward(0);
      unrolled<kOnward>([&](auto i) {
        by_onward = mul_add(gradient[i], weights[i], by_onward);
        gradient[i] = gradient[i] * weights[kOnward];
      });
      gradient[kOnward] = by_onward;
    }
  }

  /// The vectors First to Last of some groups' gradients.
  template <int Inputs, int Outputs, int Groups, int First, int Last>
  MANYFIT_INLINE void sum_rows(size_t group) const {
    constexpr int kGroupSize = Inputs + 1 + Outputs;
    const Vec* onward = weights_of(group) + Inputs + 1;
    const Vec* hidden = hidden_ + group * kGroupStride;
    Tile<Last - First, Groups> tile;
    tile.clear();
#pragma GCC unroll 2
    for (int row = 0; row < rows_; ++row) {
      Vec by_unit[Groups];
      unrolled<Groups>([&](auto g) {
        const Vec* own = onward + g * kGroupSize;
        by_unit[g] = Vec(dy_[0][row]);
        if constexpr (Outputs == 2) by_unit[g] = mul_add(Vec(dy_[1][row]), own[1], by_unit[g] * own[0]);
        by_unit[g] = where_positive(hidden[g * kGroupStride + row], by_unit[g]);
      });
      unrolled<Last - First>([&](auto i) {
        unrolled<Groups>([&](auto g) {
          Vec& sum = tile.sums[i][g];
          if constexpr (constexpr int kTerm = First + i; kTerm < Inputs) {
            sum = mul_add(Vec(x_[row][kTerm]), by_unit[g], sum);
          } else if constexpr (kTerm == Inputs) {
            sum = sum + by_unit[g];
          } else {
            sum = mul_add(Vec(dy_[kTerm - Inputs - 1][row]), hidden[g * kGroupStride + row], sum);
          }
        });
      });
    }
    Vec* gradient = gradient_ + group * kGroupSize + First;
    unrolled<Last - First>(
        [&](auto i) { unrolled<Groups>([&](auto g) { gradient[g * kGroupSize + i] = tile.sums[i][g]; }); });
  }

  alignas(64) float x_[kMostRows][kMostInputs]{};
  alignas(64) float results_[kMostOutputs * kMostRows]{};
  float dy_[kMostOutputs][kMostRows]{};
  int inputs_;
  int outputs_;
  int rows_ = 0;
  size_t groups_;
  Panels targets_;
  Vec* hidden_;  ///< [groups, kGroupStride]
  Vec* gradient_;
  ShallowCopy copy_;
};

}  // namespace manyfit::cpu::MANYFIT_ISA
