#pragma once

#include "lib/engine/cpu/fused/dense.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// A larger batch goes through in chunks, so that what one layer hands the next stays in the cache.
constexpr int kChunk = 256;

/// Where things lie in the workspace, in floats.
struct Layout {
  int rows;           ///< of the largest chunk
  size_t slopes = 0;  ///< from a layer's values to its slopes
  size_t targets;
  size_t turned;
  size_t parts;
  size_t part_size = 0;
  size_t gradient;
  size_t size;

  MANYFIT_INLINE explicit Layout(const Assignment& work)
      : rows(static_cast<int>(smaller<size_t>(work.most_rows, kChunk))) {
    size_t values = Panels::size_for(work.layers[0].inputs, rows);
    size_t turned_size = 0;
    for (int l = 0; l < work.depth; ++l) {
      const Layer& layer = work.layers[l];
      values += Panels::size_for(layer.outputs, rows);
      turned_size = larger(turned_size, Dense::turned_size(layer, rows));
      part_size = larger(part_size, Dense::part_size(layer));
    }
    targets = values;
    turned = targets + Panels::size_for(work.data.targets, rows);
    parts = turned + turned_size;
    slopes = parts + part_size * work.threads;
    gradient = slopes + values;
    size = gradient + work.parameters;
  }
};

/// One chunk of rows on its way through one member's network.
class Pass {
 public:
  MANYFIT_INLINE Pass(const Assignment& work, bool training)
      : work_(work),
        layout_(work),
        scratch_{work.workspace + layout_.turned, work.workspace + layout_.parts, layout_.part_size},
        targets_{work.workspace + layout_.targets, Panels::stride_for(work.data.targets)},
        inputs_(place(work.workspace, work.layers[0].inputs)),
        dropping_(training && work.member->dropout > 0) {}

  /// Room for a whole gradient.
  MANYFIT_INLINE float* spare_gradient() const { return work_.workspace + layout_.gradient; }

  /// `first_row` is the chunk's place in its batch.
  void load_inputs(const float* x, const uint32_t* row_numbers, size_t first_row, int rows) {
    first_row_ = first_row;
    rows_ = rows;
    const RowSource source{x, work_.layers[0].inputs, row_numbers};
    share(work_.threads, size_t{16} * source.width * rows, count_of(rows, kPanel),
          [&](int first, int last, int /*part*/) {
            gather(source, first * kPanel, smaller(last * kPanel, rows), inputs_.values);
          });
  }

  void load_from_dataset(const uint32_t* row_numbers, size_t first_row, int rows) {
    const int inputs = work_.layers[0].inputs;
    gather({work_.data.y, work_.data.targets, row_numbers}, 0, rows, targets_);
    load_inputs(work_.data.x, row_numbers, first_row, rows);
    if (const Rescale* by = work_.member->rescale) {
      rescale(inputs_.values, inputs, rows, by);
      rescale(targets_, work_.data.targets, rows, by + inputs);
    }
  }

  void forward() {
    const Member& member = *work_.member;
    outputs_ = inputs_;
    for (int l = 0; l < work_.depth; ++l) {
      const Layer& layer = work_.layers[l];
      const Panels x = outputs_.values;
      outputs_ = outputs_of(l, x.data + Panels::size_for(layer.inputs, layout_.rows));
      const Dense dense(work_, layer, rows_, scratch_);
      if (dropping_ && layer.drops) {
        const DropoutMask mask(member.dropout, member.random, member.step, l, layer.outputs);
        dense.forward(x, outputs_, {layer.activation, &mask, first_row_});
      } else {
        dense.forward(x, outputs_, {layer.activation, nullptr, first_row_});
      }
    }
  }

  void store_outputs(float* to) const { scatter(outputs_.values, rows_, last().outputs, to); }
  void store_input_gradient(float* to) const { scatter(inputs_.values, rows_, work_.layers[0].inputs, to); }

  /// Returns the sum of the rows' losses, and replaces the outputs with `weight` times its gradient.
  double take_loss(float weight) {
    Vec sum(0);
    for (int lane = 0; lane < rows_; lane += kLanes) {
      const Mask real = first_lanes(rows_ - lane);
      const Vec loss =
          loss_and_gradient(work_.loss, Strided<Vec>{outputs_.values.vector(0, lane), kPanelVectors}, last().outputs,
                            Strided<Vec>{targets_.vector(0, lane), kPanelVectors}, select(real, Vec(weight), Vec(0)));
      sum = sum + select(real, loss, Vec(0));
    }
    return sum_of_lanes(sum);
  }

  void load_output_gradient(const float* gradient) {
    gather({gradient, last().outputs, nullptr}, 0, rows_, outputs_.values);
    const int lane = (rows_ - 1) / kLanes * kLanes;
    for (int line = 0; line < last().outputs; ++line) {
      Vec& value = *outputs_.values.vector(line, lane);
      value = select(first_lanes(rows_ - lane), value, Vec(0));
    }
  }

  /// Starts from the gradient that has replaced the outputs, which must be zero in the lanes past the last row.
  void backward(const GradientSink& sink, bool to_inputs) {
    for (int lane = 0; outputs_.kind == Outputs::Kind::general && lane < rows_; lane += kLanes) {
      for (int line = 0; line < last().outputs; ++line) {
        Vec& value = *outputs_.values.vector(line, lane);
        value = value * *outputs_.slopes.vector(line, lane);
      }
    }
    Panels dy = outputs_.values;
    for (int l = work_.depth - 1; l >= 0; --l) {
      const Layer& layer = work_.layers[l];
      const Outputs x = l > 0 ? outputs_of(l - 1, dy.data - Panels::size_for(layer.inputs, layout_.rows)) : inputs_;
      Dense(work_, layer, rows_, scratch_).backward(x, dy, l > 0 || to_inputs, sink);
      dy = x.values;
    }
  }

 private:
  MANYFIT_INLINE const Layer& last() const { return work_.layers[work_.depth - 1]; }

  MANYFIT_INLINE Outputs place(float* values, int units, Outputs::Kind kind = Outputs::Kind::linear) const {
    return {kind, {values, Panels::stride_for(units)}, {values + layout_.slopes, Panels::stride_for(units)}};
  }

  MANYFIT_INLINE Outputs outputs_of(int index, float* values) const {
    const Layer& layer = work_.layers[index];
    if (!(dropping_ && layer.drops)) {
      if (layer.activation == Activation::identity) return place(values, layer.outputs);
      if (layer.activation == Activation::relu && index + 1 < work_.depth) {
        return place(values, layer.outputs, Outputs::Kind::rectified);
      }
    }
    return place(values, layer.outputs, Outputs::Kind::general);
  }

  const Assignment& work_;
  Layout layout_;
  Scratch scratch_;
  Panels targets_;
  Outputs inputs_;
  Outputs outputs_{};
  bool dropping_;
  size_t first_row_ = 0;
  int rows_ = 0;
};

}  // namespace manyfit::cpu::MANYFIT_ISA
