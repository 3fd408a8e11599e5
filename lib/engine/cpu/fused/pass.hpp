#pragma once

#include "lib/engine/cpu/fused/by_lanes.hpp"
#include "lib/engine/cpu/fused/dense/dense.hpp"
#include "lib/engine/cpu/fused/take_loss.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// A larger batch goes through in chunks, so that what one layer hands the next stays in the cache.
constexpr int kChunk = 256;

/// 0, 1, 2, ...
inline constexpr struct InOrder {
  uint32_t rows[kChunk];
  constexpr InOrder() : rows() {
    for (uint32_t i = 0; i < kChunk; ++i) rows[i] = i;
  }
} kInOrder;

/// Where things lie in the workspace, in floats.
struct Layout {
  int rows;           ///< of the largest chunk
  size_t slopes = 0;  ///< from a layer's values to its slopes
  size_t targets;
  size_t transposed;
  size_t parts;
  size_t part_size = 0;
  size_t gradient;
  size_t size;

  MANYFIT_INLINE explicit Layout(const Assignment& work)
      : rows(static_cast<int>(smaller<size_t>(work.most_rows, kChunk))) {
    size_t values = Panels::size_for(work.layers[0].inputs, rows);
    size_t transposed_size = 0;
    for (int l = 0; l < work.depth; ++l) {
      const Layer& layer = work.layers[l];
      values += Panels::size_for(layer.outputs, rows);
      const bool dense = layer.kind == LayerKind::dense;
      transposed_size =
          larger(transposed_size, dense ? Dense::transposed_size(layer, rows) : ByLanes::scratch_size(layer));
      part_size = larger(part_size, dense ? Dense::part_size(layer) : 0);
    }
    targets = values;
    transposed = targets + Panels::size_for(work.data.y_columns, rows);
    parts = transposed + transposed_size;
    slopes = parts + part_size * work.threads;
    gradient = slopes + values;
    size = gradient + work.parameters;
  }
};

/// One chunk of rows on its way through one member's network.
class Pass {
 public:
  static constexpr int kMostRows = kChunk;

  MANYFIT_INLINE Pass(const Assignment& work, bool training)
      : work_(work),
        layout_(work),
        scratch_{work.workspace + layout_.transposed, work.workspace + layout_.parts, layout_.part_size},
        targets_{work.workspace + layout_.targets, Panels::stride_for(work.data.y_columns)},
        inputs_(place(work.workspace, work.layers[0].inputs)),
        dropping_(training && work.member->dropout > 0) {}

  /// With room for a whole gradient.
  MANYFIT_INLINE Assignment work() const {
    Assignment with_room = work_;
    with_room.gradient = work_.workspace + layout_.gradient;
    return with_room;
  }

  /// `first_row` is the chunk's place in its batch.
  void load_inputs(const float* x, const uint32_t* row_numbers, size_t first_row, int rows) {
    for (int i = 0; dropping_ && i < ceil_div(rows, kPanel) * kPanel; ++i) places_[i] = first_row + i;
    rows_ = rows;
    const RowSource source{x, work_.layers[0].inputs, row_numbers};
    parallel_for(work_.threads, size_t{16} * source.width * rows, ceil_div(rows, kPanel),
                 [&](int first, int last, int /*part*/) {
                   gather(source, first * kPanel, smaller(last * kPanel, rows), inputs_.values);
                 });
  }

  void load_from_dataset(const uint32_t* row_numbers, size_t first_row, int rows) {
    const int inputs = work_.layers[0].inputs;
    gather({work_.data.y, work_.data.y_columns, row_numbers}, 0, rows, targets_);
    load_inputs(work_.data.x, row_numbers, first_row, rows);
    if (const Rescale* by = work_.member->rescale) {
      rescale(inputs_.values, inputs, rows, by);
      rescale(targets_, work_.data.y_columns, rows, by + inputs);
    }
  }

  /// For loaded rows that are not neighbours in their batch.
  void move_to_places(const uint32_t* places) { __builtin_memcpy(places_, places, rows_ * sizeof(uint32_t)); }

  void forward() {
    const Member& member = *work_.member;
    outputs_ = inputs_;
    for (int l = 0; l < work_.depth; ++l) {
      const Layer& layer = work_.layers[l];
      const Panels x = outputs_.values;
      outputs_ = outputs_of(l, x.data + Panels::size_for(layer.inputs, layout_.rows));
      if (dropping_ && layer.drops) {
        const DropoutMask mask(member.dropout_at(member.step), member.random, member.step, l, layer.outputs);
        forward(layer, x, &mask);
      } else {
        forward(layer, x, nullptr);
      }
      if (layer.closes > 0) add(inputs_of(l + 1 - layer.closes), layer.outputs, rows_, outputs_.values);
    }
  }

  void store_outputs(float* to) const { scatter(outputs_.values, rows_, last().outputs, to); }
  void store_input_gradient(float* to) const { scatter(inputs_.values, rows_, work_.layers[0].inputs, to); }

  MANYFIT_INLINE double loss(float scale) const {
    return take_loss(work_.objective, outputs_.values, last().outputs, targets_, rows_, scale);
  }

  /// Takes the dataset's rows forward and back, hands `scale` times their loss's gradient to `sink`, and returns that
  /// loss.
  MANYFIT_INLINE double learn(const uint32_t* row_numbers, size_t first_row, int rows, float scale,
                              const GradientSink& sink) {
    load_from_dataset(row_numbers, first_row, rows);
    forward();
    const double sum = loss(scale);
    backward(sink, false);
    return sum;
  }

  void load_output_gradient(const float* gradient) {
    gather({gradient, last().outputs, kInOrder.rows}, 0, rows_, outputs_.values);
    const int lane = (rows_ - 1) / kLanes * kLanes;
    for (int line = 0; line < last().outputs; ++line) {
      Vec& value = *outputs_.values.vector(line, lane);
      value = select(first_lanes(rows_ - lane), value, Vec(0));
    }
  }

  /// Starts from the gradient that has replaced the outputs, which must be zero in the lanes past the last row.
  void backward(const GradientSink& sink, bool to_inputs) {
    for (int lane = 0; lane < rows_; lane += kLanes) outputs_.apply_slopes(last().outputs, lane);
    Panels dy = outputs_.values;
    for (int l = work_.depth - 1; l >= 0; --l) {
      const Layer& layer = work_.layers[l];
      const Outputs x = l > 0 ? outputs_of(l - 1, dy.data - Panels::size_for(layer.inputs, layout_.rows)) : inputs_;
      if (layer.kind == LayerKind::dense) {
        Dense(work_, layer, rows_, scratch_).backward(x, dy, l > 0 || to_inputs, sink);
      } else {
        ByLanes{layer, work_.weights, rows_, scratch_.transposed}.backward(x, dy, l > 0 || to_inputs, sink);
      }
      if (layer.opens > 0) add(inputs_of(l + layer.opens), layer.inputs, rows_, x.values);
      dy = x.values;
    }
  }

 private:
  MANYFIT_INLINE const Layer& last() const { return work_.layers[work_.depth - 1]; }

  [[gnu::noinline]] void forward(const Layer& layer, Panels x, const DropoutMask* mask) const {
    const Activator activator{layer.activation, mask, places_};
    if (layer.kind == LayerKind::dense) return Dense(work_, layer, rows_, scratch_).forward(x, outputs_, activator);
    ByLanes{layer, work_.weights, rows_, scratch_.transposed}.forward(x, outputs_, activator);
  }

  /// For `depth`, the network's outputs.
  MANYFIT_INLINE Panels inputs_of(int index) const {
    float* values = work_.workspace;
    for (int l = 0; l < index; ++l) values += Panels::size_for(work_.layers[l].inputs, layout_.rows);
    return {values, Panels::stride_for(work_.layers[index - 1].outputs)};
  }

  MANYFIT_INLINE Outputs place(float* values, int units, Outputs::Kind kind = Outputs::Kind::linear) const {
    return {kind, {values, Panels::stride_for(units)}, {values + layout_.slopes, Panels::stride_for(units)}};
  }

  MANYFIT_INLINE Outputs outputs_of(int index, float* values) const {
    const Layer& layer = work_.layers[index];
    if (!(dropping_ && layer.drops)) {
      if (layer.activation == Activation::identity) return place(values, layer.outputs);
      if (layer.activation == Activation::relu && index + 1 < work_.depth && layer.kind == LayerKind::dense &&
          work_.layers[index + 1].kind == LayerKind::dense) {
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
  int rows_ = 0;
  uint32_t places_[kChunk]{};  ///< of each lane's row in its batch
};

}  // namespace manyfit::cpu::MANYFIT_ISA
