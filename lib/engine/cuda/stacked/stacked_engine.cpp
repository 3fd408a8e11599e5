#include "lib/engine/cuda/stacked/stacked_engine.hpp"

#include <algorithm>

#include "lib/engine/cuda/common/sizes.hpp"
#include "lib/engine/cuda/stacked/batched_products.hpp"
#include "lib/engine/cuda/stacked/element_kernels.hpp"
#include "lib/engine/cuda/stacked/layer_kernels.hpp"

namespace manyfit::cuda {
namespace {

// NVIDIA suggests 32 MiB of workspace on Hopper and 4 MiB before it. Small stacks get little, as many may be alive.
constexpr size_t kLeastWorkspace = size_t{4} << 20;
constexpr size_t kMostWorkspace = size_t{32} << 20;

/// Validation and prediction take more rows at once than a training batch has, within these limits.
constexpr size_t kPassRows = 1024;
constexpr size_t kPassBytes = size_t{32} << 20;

/// Recording costs the host about as much as launching a few steps directly.
constexpr int64_t kStepsWorthRecording = 3;

/// Tensor cores read rows that start on 16 bytes.
int row_stride(int width) { return round_up(width, 4); }

/// What one row of one member takes in a pass: inputs, targets, and each layer's products and values.
size_t row_bytes(const Network& network) {
  size_t floats = row_stride(network.inputs()) + row_stride(2 * network.outputs() + 1);
  for (const Layer& layer : network.layers()) floats += size_t{2} * row_stride(layer.outputs);
  return floats * sizeof(float);
}

size_t workspace_bytes(const Network& network, size_t members) {
  return std::clamp(members * DeviceEngine::member_bytes(network), kLeastWorkspace, kMostWorkspace);
}

class StackedEngine final : public DeviceEngine {
 public:
  StackedEngine(StackSpec stack, const Device& gpu, bool tf32)
      : DeviceEngine(std::move(stack), gpu),
        products_(gpu, stream().handle(), tf32, workspace_bytes(network(), size())),
        batch_rows_(static_cast<int>(largest_batch())) {
    const size_t affordable = kPassBytes / (std::max<size_t>(size(), 1) * row_bytes(network()));
    pass_rows_ = std::max(batch_rows_, static_cast<int>(std::min(kPassRows, affordable)));
    if (has_data()) {
      state().vectors(Part::gradient);
      inputs_ = allocate_matrices(network().inputs());
      targets_ = allocate_matrices(spec().data.y_columns);
    }
    for (const Layer& layer : network().layers()) {
      layers_.push_back({allocate_matrices(layer.outputs), allocate_matrices(layer.outputs)});
    }
  }

 private:
  /// On the way back, a layer's values are overwritten with their gradient once the next layer has used them.
  struct LayerMatrices {
    Matrices products;
    Matrices values;
  };

  /// A recorded step, and what it was recorded for.
  struct Recording {
    size_t count = 0;
    bool clips = false;
    Graph graph{};
  };

  void arrange(Slots slots) override { state().move_to_front(slots); }

  void enqueue_training(MemberTasks tasks) override {
    for_each_stretch(tasks, [&](MemberTasks going, int64_t steps) { enqueue_steps(going, steps); });
    const Vectors gradient = state().vectors(Part::gradient);
    stream().zero(gradient.data, tasks.size() * gradient.stride);
  }

  void enqueue_steps(MemberTasks tasks, int64_t steps) {
    if (!recording_.graph || recording_.count != tasks.size() || recording_.clips != any_clips(tasks)) {
      // cuBLAS picks and loads its kernels in a first call, which is best left out of a capture.
      const int64_t direct = steps < kStepsWorthRecording ? steps : 1;
      for (int64_t step = 0; step < direct; ++step) enqueue_step(tasks);
      steps -= direct;
      if (steps == 0) return;
      recording_ = {tasks.size(), any_clips(tasks), stream().capture([&] { enqueue_step(tasks); })};
    }
    for (; steps > 0; --steps) {
      if (recording_.graph) {
        stream().replay(recording_.graph);
      } else {
        enqueue_step(tasks);  // the capture was voided, and the next segment tries again
      }
    }
  }

  void enqueue_step(MemberTasks tasks) {
    const Pass pass{device_tasks(), tasks.size(), batch_rows_, true};
    score_data(pass);
    run_backward(pass, {.inputs = inputs_, .outputs = layers_.back().values}, false);
    enqueue_optimizer_step(tasks, true);
  }

  std::vector<LossSum> validation_losses(MemberTasks tasks) override {
    for_each_pass(tasks, most_validation_rows(tasks), pass_rows_, false, [&](const Pass& pass) { score_data(pass); });
    return fetch_losses(tasks.size());
  }

  void enqueue_forward(MemberTasks tasks, const OpenBatch& batch) override {
    for_each_pass(tasks, batch.rows, pass_rows_, batch.training, [&](const Pass& pass) {
      run_forward(pass, batch.inputs.from_row(pass.first_row), batch.outputs.from_row(pass.first_row));
    });
  }

  void enqueue_backward(MemberTasks tasks, const OpenBatch& batch) override {
    for_each_pass(tasks, batch.rows, pass_rows_, true, [&](const Pass& pass) {
      const OpenBatch part = batch.from_row(pass.first_row);
      run_forward(pass, part.inputs, layers_.back().values);
      run_backward(pass, part, true);
    });
  }

  void enqueue_shards(MemberTasks tasks) override {
    uint32_t most_rows = 0;
    for (const MemberTask& task : tasks) most_rows = std::max(most_rows, task.shard.rows.count);
    for_each_pass(tasks, most_rows, pass_rows_, true, [&](Pass pass) {
      pass.in_shards = true;
      score_data(pass);
      run_backward(pass, {.inputs = inputs_, .outputs = layers_.back().values}, true);
    });
  }

  /// From the dataset to the loss and its gradient.
  void score_data(const Pass& pass) {
    const Matrices outputs = layers_.back().values;
    gather_rows({pass, device_data(), network().inputs(), inputs_, targets_}, stream().handle());
    run_forward(pass, inputs_, outputs);
    score_rows({pass, spec().objective, network().outputs(), outputs, targets_}, stream().handle());
  }

  void run_forward(const Pass& pass, Matrices inputs, Matrices outputs) {
    for (size_t l = 0; l < layers_.size(); ++l) {
      const LayerPass at = layer_pass(pass, l, outputs);
      const Layer& layer = at.layer;
      if (layer.kind == LayerKind::dense) {
        const Factor weights{weight_matrices(Part::weights, layer), true};
        products_.enqueue({at.products, {inputs}, weights, pass.rows, layer.outputs, layer.inputs}, pass.count);
      } else {
        map_rows(at, inputs, stream().handle());
      }
      activate(at, stream().handle());
      if (layer.closes > 0)
        add_matrices({pass, layer.outputs, layers_[l - layer.closes].values, at.values}, stream().handle());
      inputs = at.values;
    }
  }

  void run_backward(const Pass& pass, const OpenBatch& batch, bool accumulates) {
    for (size_t l = layers_.size(); l-- > 0;) {
      const LayerPass at = layer_pass(pass, l, batch.outputs);
      const Layer& layer = at.layer;
      const Matrices inputs = l > 0 ? layers_[l - 1].values : batch.inputs;
      const Matrices input_gradients = l > 0 ? inputs : batch.input_gradients;

      const LayerGradient back{at, state().vectors(Part::gradient), accumulates};
      differentiate(back, stream().handle());
      if (layer.kind == LayerKind::dense) {
        multiply_back(back, inputs, input_gradients);
      } else {
        map_rows_back(back, inputs, input_gradients, stream().handle());
      }
      if (layer.opens == 0) continue;
      const Matrices shortcut = layer_pass(pass, l + layer.opens - 1, batch.outputs).values;
      add_matrices({pass, layer.inputs, shortcut, input_gradients}, stream().handle());
    }
  }

  void multiply_back(const LayerGradient& back, Matrices inputs, Matrices input_gradients) {
    const auto& [pass, layer, index, all_weights, products, dy] = back.forward;
    const Matrices gradient = weight_matrices(Part::gradient, layer);
    products_.enqueue({gradient, {dy, true}, {inputs}, layer.outputs, layer.inputs, pass.rows, back.accumulates},
                      pass.count);
    if (input_gradients.data == nullptr) return;
    const Matrices weights = weight_matrices(Part::weights, layer);
    products_.enqueue({input_gradients, {dy}, {weights}, pass.rows, layer.inputs, layer.outputs}, pass.count);
  }

  /// `outputs` stands in for the last layer's values.
  LayerPass layer_pass(const Pass& pass, size_t l, Matrices outputs) {
    return {.pass = pass,
            .layer = network().layers()[l],
            .index = static_cast<int>(l),
            .weights = state().vectors(Part::weights),
            .products = layers_[l].products,
            .values = l + 1 == layers_.size() ? outputs : layers_[l].values};
  }

  Matrices weight_matrices(Part part, const Layer& layer) {
    const Vectors all = state().vectors(part);
    return {all.data + layer.weight, layer.inputs, all.stride};
  }

  Matrices allocate_matrices(int width) {
    const size_t task_stride = static_cast<size_t>(pass_rows_) * row_stride(width);
    return {buffers_.emplace_back(size() * task_stride).data(), row_stride(width), task_stride};
  }

  BatchedProducts products_;
  int batch_rows_;
  int pass_rows_ = 0;  ///< the height of every matrix below

  std::vector<DeviceBuffer<float>> buffers_;
  Matrices inputs_;
  Matrices targets_;
  std::vector<LayerMatrices> layers_;
  Recording recording_;
};

}  // namespace

std::unique_ptr<Engine> make_stacked_engine(StackSpec spec, const Device& device, bool tf32) {
  return std::make_unique<StackedEngine>(std::move(spec), device, tf32);
}

Footprint stacked_footprint(const Network& network, size_t batch_size) {
  const size_t gradient_bytes = StackedState::stride_for(network.parameters()) * sizeof(float);
  return {kMostWorkspace + kPassBytes,
          DeviceEngine::member_bytes(network) + gradient_bytes + batch_size * row_bytes(network)};
}

}  // namespace manyfit::cuda
