#include "lib/engine/cuda/fused/fused_engine.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"
#include "lib/engine/cuda/fused/kernels.hpp"
#include "lib/engine/cuda/fused/plan.hpp"

namespace manyfit::cuda {
namespace {

fused::Plan plan_or_refuse(const Network& network, fused::Demand demand, const Device& device) {
  require_fused_fit(network, device);
  return fused::make_plan(network, demand, device);
}

class FusedEngine final : public DeviceEngine {
 public:
  FusedEngine(StackSpec stack, const Device& gpu, bool tf32)
      : DeviceEngine(std::move(stack), gpu), queue_{stream().handle(), tf32, gpu.shared_per_block} {
    const bool clips = std::ranges::any_of(spec().members, [](const Member& each) { return each.optimizer.clip > 0; });
    const fused::Plan plan = plan_or_refuse(network(), {largest_batch(), size(), clips}, gpu);
    stream().upload<fused::PlacedLayer>(plan.layers, layers_.reserve(plan.layers.size()));
    stream().upload<fused::Tile>(plan.tiles, tiles_.reserve(plan.tiles.size()));
    layout_ = plan.layout;
    layout_.layers = layers_.data();
    layout_.tiles = tiles_.data();
    if (has_data()) {
      scratch();
      losses_.reserve(size() + busy_teams());
    }
  }

 private:
  void enqueue_training(Jobs jobs) override {
    fused::Launch launch = launch_for(jobs);
    launch.state.first_moment = state().vectors(Part::first_moment);
    launch.state.second_moment = state().vectors(Part::second_moment);
    launch.scratch = scratch();
    fused::train(launch, queue_);
  }

  std::vector<LossSum> validation_losses(Jobs jobs) override {
    const size_t teams = teams_per_job(jobs, most_validation_rows(jobs));
    std::vector<double> parts(jobs.size() * teams);
    fused::Launch launch = launch_for(jobs);
    launch.losses = losses_.reserve(parts.size());
    fused::evaluate(launch, teams, queue_);
    stream().download<double>(launch.losses, parts);

    std::vector<LossSum> losses;
    for (const Job& job : jobs) losses.push_back({0, static_cast<double>(job.member.validation_rows().count)});
    for (size_t i = 0; i < parts.size(); ++i) losses[i / teams].sum += parts[i];
    return losses;
  }

  void enqueue_forward(Jobs jobs, const OpenBatch& batch) override {
    fused::Launch launch = launch_for(jobs);
    launch.batch = batch;
    fused::evaluate(launch, teams_per_job(jobs, batch.rows), queue_);
  }

  void enqueue_backward(Jobs jobs, const OpenBatch& batch) override {
    fused::Launch launch = launch_for(jobs);
    launch.state.gradient = state().vectors(Part::gradient);
    launch.scratch = scratch();
    launch.batch = batch;
    fused::differentiate(launch, queue_);
  }

  fused::Launch launch_for(Jobs jobs) {
    return {.layout = layout_,
            .jobs = device_jobs(),
            .count = jobs.size(),
            .state = {.weights = state().vectors(Part::weights)},
            .data = device_data(),
            .loss = spec().objective.loss};
  }

  float* scratch() { return scratch_.reserve(size() * layout_.scratch_floats); }

  /// Teams that fill the device twice over.
  size_t busy_teams() const { return size_t{2} * device().multiprocessors * fused::kMaxThreads / layout_.team_size; }

  /// Rows that need no gradient are independent, so a few members can still use the whole device.
  size_t teams_per_job(Jobs jobs, size_t rows) const {
    return std::clamp<size_t>(pieces<size_t>(rows, layout_.rows), 1, pieces(busy_teams(), jobs.size()));
  }

  fused::Queue queue_;
  fused::Layout layout_;
  DeviceBuffer<fused::PlacedLayer> layers_;
  DeviceBuffer<fused::Tile> tiles_;
  DeviceBuffer<float> scratch_;
  DeviceBuffer<double> losses_;
};

}  // namespace

std::unique_ptr<Engine> make_fused_engine(StackSpec spec, const Device& device, bool tf32) {
  device.select();
  return std::make_unique<FusedEngine>(std::move(spec), device, tf32);
}

Footprint fused_footprint(const Network& network, size_t batch_size, const Device& device) {
  // Clipping changes which vectors stay on chip.
  const auto scratch_floats = [&](bool clips) {
    return plan_or_refuse(network, {.batch_size = batch_size, .clips = clips}, device).layout.scratch_floats;
  };
  constexpr size_t kTables = size_t{1} << 20;
  const size_t scratch_bytes = std::max(scratch_floats(false), scratch_floats(true)) * sizeof(float);
  return {kTables, DeviceEngine::member_bytes(network) + scratch_bytes + sizeof(double)};
}

bool fused_is_cramped(const Network& network, size_t batch_size, const Device& device) {
  const int rows = plan_or_refuse(network, {.batch_size = batch_size}, device).layout.rows;
  return rows == fused::kAtomRows && batch_size > fused::kAtomRows;  // too few for large tiles
}

std::string beyond_fused(const Network& network, const Objective& objective) {
  if (!network.is_perceptron()) return "the fused kernel has only plain dense layers";
  const bool basic = objective.loss == Loss::mse || objective.loss == Loss::cross_entropy;
  if (basic && !objective.weighted && objective.label_smoothing == 0) return {};
  return "the fused kernel has only mse and cross-entropy, without weights or smoothing";
}

std::string fused_obstacle(const Network& network, const Device& device) {
  const size_t needed = fused::least_shared_bytes(network);
  if (needed <= device.shared_per_block) return {};
  return fmt::format("a member needs {} of shared memory, and a block has {}",
                     format_bytes(static_cast<double>(needed)),
                     format_bytes(static_cast<double>(device.shared_per_block)));
}

void require_fused_fit(const Network& network, const Device& device) {
  if (const std::string obstacle = fused_obstacle(network, device); !obstacle.empty()) {
    refuse("The fused engine cannot run this network on {}: {}. Use --engine auto or stacked.", device.name(),
           obstacle);
  }
}

}  // namespace manyfit::cuda
