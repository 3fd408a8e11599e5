// A dense layer, forward and backward.
#pragma once

#include "lib/engine/cpu/fused/dense/dense_products.hpp"
#include "lib/engine/cpu/fused/dense/dots.hpp"
#include "lib/engine/cpu/fused/dense/one_row.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Memory that a layer uses only while it runs.
struct Scratch {
  float* transposed;  ///< the layer's inputs, transposed
  float* parts;       ///< one stretch for each thread that shares the member
  size_t part_size;

  MANYFIT_INLINE float* part(int index) const { return parts + index * part_size; }
};

class Dense {
 public:
  MANYFIT_INLINE Dense(const Assignment& work, const LayerKernel& layer, int rows, const Scratch& scratch)
      : layer_(layer), weights_(work.weights), threads_(work.threads), rows_(rows), scratch_(scratch) {}

  MANYFIT_INLINE static size_t transposed_size(const LayerKernel& layer, int rows) {
    const size_t dots = has_dots(layer, rows) ? 2 * (layer.end - layer.weight) + 2 * kPanel : 0;
    return larger(Panels::size_for(rows, layer.inputs), dots / kPanel * kPanel);
  }
  MANYFIT_INLINE static size_t part_size(const LayerKernel& layer) {
    const size_t run = size_t{kTileLines} * layer.inputs + kRun + layer.outputs;
    const size_t packed = packs(layer) ? InputGradientProduct::packed_size(kPackedLines, layer.outputs) : 0;
    return larger(run, packed) / kPanel * kPanel + 2 * kPanel;
  }

  MANYFIT_INLINE void forward(Panels x, const Outputs& y, const Activator& activator) const {
    const ForwardProduct product{weights_ + layer_.weight, weights_ + layer_.bias, layer_.inputs, x, y, &activator};
    if (rows_ == 1 && OneRow::takes(layer_)) return OneRow::forward(product, layer_.outputs);
    parallel_for_lines(layer_.outputs, [&](Range lines, int /*part*/) { cover(product, lines, rows_); });
  }

  /// Hands the parameters' gradient to `sink` and, if `to_inputs`, replaces x with its own gradient. The order is
  /// forced: x is read before it is replaced, and W before the sink may change it.
  MANYFIT_INLINE void backward(const Outputs& x, Panels dy, bool to_inputs, const GradientSink& sink) const {
    if (has_dots(layer_, rows_)) return backward_by_dots(x, dy, to_inputs, sink);
    if (!sink.is_wanted()) return input_gradient(x, dy);
    turn(x.values);
    if (to_inputs) input_gradient(x, dy);
    gradient_by_tiles(dy, sink);
  }

 private:
  /// The optimizer takes about this many parameters at once, or one strip.
  static constexpr int kRun = 512;
  /// A layer of more parameters is not expected to stay in the second-level cache with its moments.
  static constexpr size_t kCached = 1 << 14;
  static constexpr int kPackedLines = 8 * kTileLines;

  MANYFIT_INLINE static bool is_large(const LayerKernel& layer) { return layer.bias - layer.weight >= kCached; }
  MANYFIT_INLINE static bool packs(const LayerKernel& layer) {
    return is_large(layer) && layer.outputs >= 32 && layer.inputs >= 32;
  }

  /// Whether the weights' gradient is made of dot products along the rows, each of which ends in a sum across lanes.
  /// That beats turning x if there are few outputs, and beats half-empty vectors if there are few inputs.
  MANYFIT_INLINE static bool has_dots(const LayerKernel& layer, int rows) {
    const int vectors = ceil_div(rows, kLanes);
    return layer.outputs <= smaller(2 * vectors, 12) || layer.inputs <= smaller(vectors, kLanes / 2);
  }

  MANYFIT_INLINE size_t cost() const { return static_cast<size_t>(layer_.inputs) * layer_.outputs * rows_; }
  MANYFIT_INLINE Panels transposed() const { return {scratch_.transposed, Panels::stride_for(rows_)}; }

  /// Calls `work(lines, part)` for ranges of whole strips.
  MANYFIT_INLINE void parallel_for_lines(int lines, const auto& work) const {
    parallel_for(threads_, cost(), ceil_div(lines, kTileLines), [&](int first, int last, int part) {
      if (last - first == ceil_div(lines, kTileLines)) return work(Range{0, lines}, part);
      work(Strips({0, lines}).lines(first, last), part);
    });
  }

  MANYFIT_INLINE void turn(Panels x) const {
    parallel_for(threads_, cost(), ceil_div(layer_.inputs, kPanel), [&](int first, int last, int /*part*/) {
      transpose(x, first * kPanel, smaller(last * kPanel, layer_.inputs), rows_, transposed());
    });
  }

  MANYFIT_INLINE void input_gradient(const Outputs& x, Panels dy) const {
    parallel_for_lines(layer_.inputs, [&](Range lines, int part) {
      InputGradientProduct product{weights_ + layer_.weight, layer_.inputs, layer_.outputs, dy, x};
      const bool repays = rows_ > 2 * kPanel && rows_ * layer_.inputs >= 1 << 15;
      if (!packs(layer_) || !repays) return cover(product, lines, rows_);
      const Strips blocks(lines, kPackedLines);
      for (int block = 0; block < blocks.count; ++block) {
        product.pack(blocks.lines(block, block + 1), scratch_.part(part));
        cover(product, blocks.lines(block, block + 1), rows_);
      }
    });
  }

  MANYFIT_INLINE void backward_by_dots(const Outputs& x, Panels dy, bool to_inputs, const GradientSink& sink) const {
    const int inputs = layer_.inputs;
    const int outputs = layer_.outputs;
    float* gradient = scratch_.transposed;
    float* after = gradient + (layer_.bias - layer_.weight);
    if (outputs <= 2 && x.kind == Outputs::Kind::rectified) {
      if (outputs == 2) dot_lines(dy, 1, x.values, inputs, rows_, gradient);
      (outputs == 2 ? dot_and_pass_back<2> : dot_and_pass_back<1>)(dy, x.values, inputs, rows_,
                                                                   weights_ + layer_.weight, after - inputs);
      to_inputs = false;
    } else if (inputs >= smaller(outputs, kLanes)) {
      dot_lines(dy, outputs, x.values, inputs, rows_, gradient);
    } else {
      dot_lines(x.values, inputs, dy, outputs, rows_, after);
      for (int i = 0; i < inputs; ++i) {
        for (int output = 0; output < outputs; ++output) gradient[output * inputs + i] = after[i * outputs + output];
      }
    }
    sum_lines(dy, outputs, rows_, after);
    if (to_inputs) input_gradient(x, dy);
    sink.take(layer_.weight, gradient, layer_.end - layer_.weight);
  }

  /// The bias follows W, and goes to the sink with its last run.
  MANYFIT_INLINE void gradient_by_tiles(Panels dy, const GradientSink& sink) const {
    const size_t inputs = layer_.inputs;
    const int strips_per_run = ceil_div(kRun, kTileLines * layer_.inputs);
    parallel_for_lines(layer_.outputs, [&](Range lines, int part) {
      const Strips strips(lines);
      for (int strip = 0; strip < strips.count; strip += strips_per_run) {
        const Range own = strips.lines(strip, strip + strips_per_run);
        float* gradient = scratch_.part(part);
        cover(WeightGradientProduct{dy, transposed(), rows_, layer_.inputs, gradient, own.first,
                                    is_large(layer_) ? &sink : nullptr, layer_.weight},
              own, layer_.inputs);
        size_t count = own.size() * inputs;
        if (own.last == layer_.outputs) {
          sum_lines(dy, layer_.outputs, rows_, gradient + count);
          count += layer_.outputs;
        }
        sink.take(layer_.weight + own.first * inputs, gradient, count);
      }
    });
  }

  const LayerKernel& layer_;
  const float* weights_;
  int threads_;
  int rows_;
  const Scratch& scratch_;
};

}  // namespace manyfit::cpu::MANYFIT_ISA
