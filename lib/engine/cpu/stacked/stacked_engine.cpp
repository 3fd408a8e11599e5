#include "lib/engine/cpu/stacked/stacked_engine.hpp"

#include <optional>

#include "lib/engine/cpu/flush_subnormals.hpp"
#include "lib/engine/cpu/host_engine.hpp"
#include "lib/engine/cpu/stacked/by_rows.hpp"
#include "lib/math/activation.hpp"
#include "lib/math/dropout.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::cpu {
namespace {

template <class T>
class StackedEngine final : public HostEngine<T> {
 public:
  using HostEngine<T>::HostEngine;

  void advance(std::span<const Segment> segments) override {
    std::vector<Pass> passes(segments.size());
    for (size_t i = 0; i < segments.size(); ++i) passes[i] = {.slot = segments[i].slot, .index = i};
    for (int64_t step = 0;; ++step) {
      std::erase_if(passes, [&](const Pass& pass) { return segments[pass.index].steps <= step; });
      if (passes.empty()) return;
      each(passes, [&](Pass& pass) {
        const Member& member = this->member(pass.slot);
        const Batch batch = member.next_batch();
        const Permutation order = member.order(batch.epoch);
        gather(pass, batch.first, batch.size, [&](uint32_t i) { return member.training_row(order, i); });
      });
      run_forward(passes, Mode::training);
      each(passes, [&](Pass& pass) { take_loss(pass); });
      run_backward(passes, false);
      each(passes, [&](Pass& pass) {
        Member& member = this->member(pass.slot);
        update(pass.slot);
        member.finish_step(member.next_batch(), pass.loss);
      });
    }
  }

  std::vector<LossSum> validate(Slots slots) override {
    constexpr uint32_t kRowsAtOnce = 256;
    std::vector<LossSum> losses(slots.size());
    std::vector<Pass> passes = start(slots);
    for (uint32_t first = 0;; first += kRowsAtOnce) {
      std::erase_if(passes, [&](const Pass& pass) { return this->member(pass.slot).validation_rows().count <= first; });
      if (passes.empty()) return losses;
      each(passes, [&](Pass& pass) {
        const Rows rows = this->member(pass.slot).validation_rows();
        gather(pass, first, std::min(kRowsAtOnce, rows.count - first), [&](uint32_t i) { return rows[i]; });
      });
      run_forward(passes, Mode::predicting);
      each(passes, [&](Pass& pass) {
        take_loss(pass);
        losses[pass.index].add(pass.loss);
      });
    }
  }

  void forward(Slots slots, Inputs inputs, Mode mode, std::span<float> outputs) override {
    std::vector<Pass> passes = start(slots, inputs);
    run_forward(passes, mode);
    each(passes, [&](Pass& pass) { store(pass.values.back(), outputs, pass.index); });
  }

  void backward(Slots slots, Inputs inputs, std::span<const float> output_gradient,
                std::span<float> input_gradient) override {
    std::vector<Pass> passes = start(slots, inputs);
    run_forward(passes, Mode::training);
    each(passes,
         [&](Pass& pass) { pass.delta = load(output_gradient.data(), pass.index, inputs.rows, network().outputs()); });
    run_backward(passes, !input_gradient.empty());
    if (!input_gradient.empty()) each(passes, [&](Pass& pass) { store(pass.delta, input_gradient, pass.index); });
  }

  std::vector<double> accumulate(Slots slots, std::span<const BatchShard> shards) override {
    std::vector<double> losses(slots.size());
    std::vector<Pass> passes = start(slots);
    for (size_t round = 0;; ++round) {
      const auto done = [&](const Pass& pass) { return round * this->member(pass.slot).batch_size; };
      std::erase_if(passes, [&](const Pass& pass) { return shards[pass.index].rows.count <= done(pass); });
      if (passes.empty()) return losses;
      each(passes, [&](Pass& pass) {
        const BatchShard& shard = shards[pass.index];
        const auto count = std::min<uint32_t>(this->member(pass.slot).batch_size, shard.rows.count - done(pass));
        gather(pass, done(pass), count, [&](uint32_t i) { return shard.rows[i]; });
        pass.places.list = shard.places + done(pass);
      });
      run_forward(passes, Mode::training);
      each(passes, [&](Pass& pass) {
        take_loss(pass, shards[pass.index].scale);
        losses[pass.index] += pass.loss.sum;
      });
      run_backward(passes, false);
    }
  }

  void apply(Slots slots) override {
    std::vector<Pass> passes = start(slots);
    each(passes, [&](Pass& pass) {
      update(pass.slot);
      ++this->member(pass.slot).step;
    });
  }

 private:
  using Engine::network;

  /// One member's batch on its way through the network. Every matrix has a row for each row of the batch.
  struct Pass {
    size_t slot = 0;
    size_t index = 0;                 ///< the member's place in the caller's list
    std::vector<Matrix<T>> values{};  ///< the inputs, then each layer's outputs
    std::vector<Matrix<T>> slopes{};  ///< of each layer's activation and dropout
    Matrix<T> targets{};
    Matrix<T> delta{};     ///< the loss's gradient by the values that the backward pass has reached
    Matrix<T> shortcut{};  ///< the same by the outputs of the residual block that it is in
    LossSum loss{};
    Rows places{};  ///< of the rows in their batch
  };

  /// One batched operation: `work` for all members, in parallel.
  static void each(std::vector<Pass>& passes, const std::function<void(Pass&)>& work) {
    parallel_for(passes.size(), [&](size_t i, int /*worker*/) {
      const FlushSubnormals flush;
      work(passes[i]);
    });
  }

  void run_forward(std::vector<Pass>& passes, Mode mode) {
    const std::vector<Layer>& layers = network().layers();
    for (size_t l = 0; l < layers.size(); ++l) {
      each(passes, [&, layer = layers[l]](Pass& pass) {
        pass.values.resize(layers.size() + 1);
        pass.slopes.resize(layers.size());
        Matrix<T>& y = pass.values[l + 1];
        if (layer.kind == LayerKind::dense) {
          y.noalias() = pass.values[l] * weight(Part::weights, pass.slot, layer).transpose();
          y.rowwise() += bias(Part::weights, pass.slot, layer);
        } else {
          y.resize(pass.values[l].rows(), layer.outputs);
          forward_by_rows(layer, this->vector(Part::weights, pass.slot), pass.values[l], y);
        }
        if (layer.closes > 0) y += pass.values[l + 1 - layer.closes];
        activate(layer.activation, y, pass.slopes[l]);

        const Member& member = this->member(pass.slot);
        if (mode == Mode::training && layer.drops && member.dropout > 0) {
          drop({member.dropout_at(member.step), member.random, member.step, static_cast<int>(l), layer.outputs},
               pass.places, y, pass.slopes[l]);
        }
      });
    }
  }

  static void activate(Activation activation, Matrix<T>& values, Matrix<T>& slopes) {
    slopes.resizeLike(values);
    with_activation(activation, [&](auto formula) {
      for (Index i = 0; i < values.size(); ++i) {
        const Activated<T> result = formula(values(i));
        values(i) = result.value;
        slopes(i) = result.slope;
      }
    });
  }

  static void drop(const DropoutMask& mask, Rows places, Matrix<T>& values, Matrix<T>& slopes) {
    for (Index row = 0; row < values.rows(); ++row) {
      for (Index unit = 0; unit < values.cols(); ++unit) {
        values(row, unit) *= mask(places[row], unit);
        slopes(row, unit) *= mask(places[row], unit);
      }
    }
  }

  /// The gradient is that of the rows' mean loss, or else of `scale` times their sum.
  void take_loss(Pass& pass, std::optional<double> scale = std::nullopt) const {
    pass.delta = pass.values.back();
    const Objective& objective = this->spec().objective;
    const int targets = objective.targets(network().outputs());
    const auto rows = static_cast<double>(pass.delta.rows());
    pass.loss = {0, objective.weighted
                        ? pass.targets.middleCols(targets, targets).template cast<double>().sum() / targets
                        : rows};
    const auto factor = static_cast<T>(scale.value_or(this->member(pass.slot).loss_scale(pass.delta.rows())));
    with_loss(objective, network().outputs(), [&](auto loss) {
      for (Index row = 0; row < pass.delta.rows(); ++row)
        pass.loss.sum += loss(row_of(pass.delta, row), row_of(pass.targets, row), factor);
    });
  }

  void run_backward(std::vector<Pass>& passes, bool to_inputs) {
    for (size_t l = network().layers().size(); l-- > 0;) {
      each(passes, [&, layer = network().layers()[l]](Pass& pass) {
        pass.delta.array() *= pass.slopes[l].array();
        if (layer.closes > 0) pass.shortcut = pass.delta;
        if (layer.kind == LayerKind::dense) {
          weight(Part::gradient, pass.slot, layer).noalias() += pass.delta.transpose() * pass.values[l];
          bias(Part::gradient, pass.slot, layer) += pass.delta.colwise().sum();
          if (l > 0 || to_inputs) pass.delta = pass.delta * weight(Part::weights, pass.slot, layer);
        } else {
          pass.delta = backward_by_rows(layer, this->vector(Part::weights, pass.slot), pass.values[l], pass.delta,
                                        this->vector(Part::gradient, pass.slot));
        }
        if (layer.opens > 0) pass.delta += pass.shortcut;
      });
    }
  }

  void update(size_t slot) {
    const Member& member = this->member(slot);
    auto gradient = matrix(Part::gradient, slot, 0, 1, static_cast<Index>(network().parameters()));
    const double squared_norm = gradient.template cast<double>().squaredNorm();
    const Update<T> step = update_at(member.optimizer, member.step, squared_norm).template as<T>();
    T* weights = this->vector(Part::weights, slot);
    T* first = this->vector(Part::first_moment, slot);
    T* second = this->vector(Part::second_moment, slot);
    for (Index i = 0; i < gradient.size(); ++i) {
      if (step.adaptive) {
        step.adam(gradient(i), weights[i], first[i], second[i]);
      } else {
        step.sgd(gradient(i), weights[i], first[i]);
      }
    }
    gradient.setZero();
  }

  // Getting numbers in and out.

  std::vector<Pass> start(Slots slots, Inputs inputs = {}) const {
    std::vector<Pass> passes(slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      passes[i] = {slots[i], i, {load(inputs.x, inputs.shared ? 0 : i, inputs.rows, network().inputs())}};
    }
    return passes;
  }

  void gather(Pass& pass, uint32_t first, uint32_t count, const std::function<uint32_t(uint32_t)>& row_at) const {
    const Dataset& data = this->spec().data;
    pass.values.resize(network().layers().size() + 1);
    pass.values[0].resize(count, network().inputs());
    pass.targets.resize(count, data.y_columns);
    for (uint32_t i = 0; i < count; ++i) {
      const size_t row = row_at(first + i);
      std::copy_n(data.x + row * network().inputs(), network().inputs(), &pass.values[0](i, 0));
      std::copy_n(data.y + row * data.y_columns, data.y_columns, &pass.targets(i, 0));
    }
    if (const Rescale* rescale = this->member(pass.slot).rescale) {
      for (Matrix<T>* values : {&pass.values[0], &pass.targets}) {
        for (auto column : values->colwise()) {
          column = column.array() * T{rescale->scale} + T{rescale->shift};
          ++rescale;
        }
      }
    }
  }

  static Matrix<T> load(const float* stacked, size_t index, size_t rows, int columns) {
    Matrix<T> values(rows, columns);
    std::copy_n(stacked + index * values.size(), values.size(), values.data());
    return values;
  }

  static void store(const Matrix<T>& values, std::span<float> stacked, size_t index) {
    std::copy_n(values.data(), values.size(), stacked.data() + index * values.size());
  }

  Eigen::Map<Matrix<T>> matrix(Part part, size_t slot, size_t offset, Index rows, Index columns) {
    return {this->vector(part, slot) + offset, rows, columns};
  }
  auto weight(Part part, size_t slot, const Layer& layer) {
    return matrix(part, slot, layer.weight, layer.outputs, layer.inputs);
  }
  Eigen::Map<Eigen::RowVectorX<T>> bias(Part part, size_t slot, const Layer& layer) {
    return {this->vector(part, slot) + layer.bias, layer.outputs};
  }
};

}  // namespace

template <class T>
std::unique_ptr<Engine> make_stacked_engine(StackSpec spec) {
  return std::make_unique<StackedEngine<T>>(std::move(spec));
}

template std::unique_ptr<Engine> make_stacked_engine<float>(StackSpec);
template std::unique_ptr<Engine> make_stacked_engine<double>(StackSpec);

}  // namespace manyfit::cpu
