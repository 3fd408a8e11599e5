// A dense layer, forward and backward.
#pragma once

#include "lib/engine/cpu/fused/dense_products.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Memory that a layer uses only while it runs.
struct Scratch {
  float* turned;  ///< the layer's inputs, transposed
  float* parts;   ///< one stretch for each thread that shares the member
  size_t part_size;

  MANYFIT_INLINE float* part(int index) const { return parts + index * part_size; }
};

class Dense {
 public:
  MANYFIT_INLINE Dense(const Assignment& work, const Layer& layer, int rows, Scratch scratch)
      : layer_(layer), weights_(work.weights), threads_(work.threads), rows_(rows), scratch_(scratch) {}

  MANYFIT_INLINE static size_t turned_size(const Layer& layer, int rows) {
    return Panels::size_for(rows, layer.inputs);
  }
  MANYFIT_INLINE static size_t part_size(const Layer& layer) {
    const size_t strip = size_t{kTileLines} * larger(layer.inputs, layer.outputs);
    return (strip + kRun) / kPanel * kPanel + 2 * kPanel;
  }

  MANYFIT_INLINE void forward(Panels x, const Outputs& y, const Activator& activator) const {
    const ForwardProduct product{weights_ + layer_.weight, weights_ + layer_.bias, layer_.inputs, x, y, activator};
    const Strips strips(layer_.outputs);
    share(threads_, cost(), strips.count,
          [&](int first, int last, int /*part*/) { cover(product, strips, first, last, rows_); });
  }

  /// Hands the parameters' gradient to `sink` and, if `to_inputs`, replaces x with its own gradient. The order is
  /// forced: x is read before it is replaced, and W before the sink may change it.
  MANYFIT_INLINE void backward(const Outputs& x, Panels dy, bool to_inputs, const GradientSink& sink) const {
    const bool few_outputs = layer_.outputs <= kFewOutputs;
    if (few_outputs) {
      weight_gradient_by_rows(x.values, dy);
    } else {
      turn(x.values);
    }
    if (to_inputs) input_gradient(x, dy);
    if (few_outputs) {
      sink.take(layer_.weight, scratch_.turned, static_cast<size_t>(layer_.outputs) * layer_.inputs);
    } else {
      weight_gradient(dy, sink);
    }
    sum_over_rows(dy, layer_.outputs, rows_, scratch_.parts,
                  [](Vec value, int /*row*/, Vec sum) { return sum + value; });
    sink.take(layer_.bias, scratch_.parts, layer_.outputs);
  }

 private:
  /// With no more outputs than this, turning x would cost more than it saves.
  static constexpr int kFewOutputs = 4;
  /// The optimizer takes about this many parameters at once, or one strip.
  static constexpr int kRun = 512;
  /// A layer of more parameters is not expected to stay in the second-level cache with its moments.
  static constexpr size_t kCached = 1 << 14;

  MANYFIT_INLINE size_t cost() const { return static_cast<size_t>(layer_.inputs) * layer_.outputs * rows_; }
  MANYFIT_INLINE Panels turned() const { return {scratch_.turned, Panels::stride_for(rows_)}; }

  MANYFIT_INLINE void turn(Panels x) const {
    share(threads_, cost(), count_of(layer_.inputs, kPanel), [&](int first, int last, int /*part*/) {
      transpose(x, first * kPanel, smaller(last * kPanel, layer_.inputs), rows_, turned());
    });
  }

  MANYFIT_INLINE void weight_gradient_by_rows(Panels x, Panels dy) const {
    for (int output = 0; output < layer_.outputs; ++output) {
      sum_over_rows(x, layer_.inputs, rows_, scratch_.turned + output * layer_.inputs,
                    [&](Vec value, int row, Vec sum) { return mul_add(value, *dy.vector(output, row), sum); });
    }
  }

  MANYFIT_INLINE void input_gradient(const Outputs& x, Panels dy) const {
    const Strips strips(layer_.inputs);
    const bool pack = rows_ > 2 * kPanel && layer_.bias - layer_.weight >= kCached;
    share(threads_, cost(), strips.count, [&](int first, int last, int part) {
      const InputGradientProduct product{
          weights_ + layer_.weight, layer_.inputs, layer_.outputs, dy, x, pack ? scratch_.part(part) : nullptr};
      cover(product, strips, first, last, rows_);
    });
  }

  MANYFIT_INLINE void weight_gradient(Panels dy, const GradientSink& sink) const {
    const Strips strips(layer_.outputs);
    const int strips_per_run = count_of(kRun, kTileLines * layer_.inputs);
    const GradientSink* ahead = layer_.bias - layer_.weight >= kCached ? &sink : nullptr;
    share(threads_, cost(), strips.count, [&](int first, int last, int part) {
      for (int strip = first; strip < last; strip += strips_per_run) {
        const int end = smaller(strip + strips_per_run, last);
        const int line = strips.start(strip);
        const WeightGradientProduct product{dy,   turned(), rows_,        layer_.inputs, scratch_.part(part),
                                            line, ahead,    layer_.weight};
        cover(product, strips, strip, end, layer_.inputs);
        sink.take(layer_.weight + static_cast<size_t>(line) * layer_.inputs, product.result,
                  static_cast<size_t>(strips.start(end) - line) * layer_.inputs);
      }
    });
  }

  const Layer& layer_;
  const float* weights_;
  int threads_;
  int rows_;
  Scratch scratch_;
};

}  // namespace manyfit::cpu::MANYFIT_ISA
