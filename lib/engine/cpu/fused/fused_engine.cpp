#include "lib/engine/cpu/fused/fused_engine.hpp"

#include <atomic>

#include "lib/engine/cpu/flush_subnormals.hpp"
#include "lib/engine/cpu/fused/turns.hpp"
#include "lib/engine/cpu/host_engine.hpp"

namespace manyfit::cpu {
namespace {

/// In parameters times rows: about half a millisecond.
constexpr int64_t kLeastCostOfTurn = 1 << 22;

/// Tasks that have been handed to any fused engine and are not done. With fewer than there are threads, some are idle.
std::atomic<ptrdiff_t> open_tasks = 0;

/// Counts a call's tasks in open_tasks, and uncounts them even if it fails.
class OpenTasks {
 public:
  explicit OpenTasks(size_t count) : left_(static_cast<ptrdiff_t>(count)) { open_tasks += left_; }
  OpenTasks(OpenTasks&&) = delete;
  ~OpenTasks() { open_tasks -= left_; }

  void close_one() {
    --left_;
    --open_tasks;
  }

 private:
  std::atomic<ptrdiff_t> left_;
};

Assignment assignment_for(const Network& network, const Objective& objective, Dataset data, size_t most_rows) {
  return {.layers = network.layers().data(),
          .depth = static_cast<int>(network.layers().size()),
          .parameters = network.parameters(),
          .objective = objective,
          .data = data,
          .most_rows = std::max<size_t>(most_rows, 1),
          .threads = thread_count()};
}

class FusedEngine final : public HostEngine<float> {
 public:
  FusedEngine(StackSpec spec, const Kernels& kernels) : HostEngine(std::move(spec)), kernels_(kernels) {}

  void advance(std::span<const Segment> segments) override {
    uint32_t most_rows = 0;
    for (const Segment& segment : segments) most_rows = std::max(most_rows, member(segment.slot).batch_size);
    const size_t threads = std::min<size_t>(thread_count(), segments.size());
    const auto step_cost = static_cast<int64_t>(network().parameters() * most_rows);
    Turns turns(segments, threads, 1 + kLeastCostOfTurn / std::max<int64_t>(step_cost, 1));
    run_tasks(threads, most_rows, [&](size_t /*task*/, Assignment& work) {
      for (std::optional<Turns::Turn> turn; (turn = turns.next(turn));) {
        const size_t slot = turn->left.slot;
        Member own = member(slot);  // every step writes to it, and its neighbours are other threads'
        with_moments(work, slot).member = &own;
        kernels_.advance(work, turn->steps);
        member(slot) = own;
      }
    });
  }

  std::vector<LossSum> validate(Slots slots) override {
    uint32_t most_rows = 0;
    for (const size_t slot : slots) most_rows = std::max(most_rows, member(slot).valid.count);
    std::vector<LossSum> losses(slots.size());
    run_tasks(slots.size(), most_rows,
              [&](size_t i, Assignment& work) { losses[i] = kernels_.validate(with_weights(work, slots[i])); });
    return losses;
  }

  void forward(Slots slots, Inputs inputs, Mode mode, std::span<float> outputs) override {
    constexpr size_t kRowsPerTask = 256;  // rows are independent here, so even one member fills the cores
    const size_t pieces = (inputs.rows + kRowsPerTask - 1) / kRowsPerTask;
    run_tasks(slots.size() * pieces, inputs.rows, [&](size_t task, Assignment& work) {
      const size_t i = task / pieces;
      const size_t first = task % pieces * kRowsPerTask;
      kernels_.forward(with_weights(work, slots[i]), rows_of(inputs, i) + first * network().inputs(), first,
                       std::min(kRowsPerTask, inputs.rows - first), mode == Mode::training,
                       &outputs[(i * inputs.rows + first) * network().outputs()]);
    });
  }

  void backward(Slots slots, Inputs inputs, std::span<const float> output_gradient,
                std::span<float> input_gradient) override {
    run_tasks(slots.size(), inputs.rows, [&](size_t i, Assignment& work) {
      work.gradient = vector(Part::gradient, slots[i]);
      kernels_.backward(with_weights(work, slots[i]), rows_of(inputs, i), inputs.rows,
                        &output_gradient[i * inputs.rows * network().outputs()],
                        input_gradient.empty() ? nullptr : &input_gradient[i * inputs.rows * network().inputs()]);
    });
  }

  std::vector<double> accumulate(Slots slots, std::span<const BatchShard> shards) override {
    uint32_t most_rows = 0;
    for (const BatchShard& shard : shards) most_rows = std::max(most_rows, shard.rows.count);
    std::vector<double> losses(slots.size());
    run_tasks(slots.size(), most_rows, [&](size_t i, Assignment& work) {
      work.gradient = vector(Part::gradient, slots[i]);
      losses[i] = kernels_.accumulate(with_weights(work, slots[i]), shards[i]);
    });
    return losses;
  }

  void apply(Slots slots) override {
    run_tasks(slots.size(), 0, [&](size_t i, Assignment& work) {
      work.gradient = vector(Part::gradient, slots[i]);
      kernels_.apply(with_moments(work, slots[i]));
    });
  }

 private:
  /// Each thread keeps one workspace for all its tasks, so it is in that core's cache when the next member arrives.
  void run_tasks(size_t count, size_t most_rows, const std::function<void(size_t, Assignment&)>& task) {
    const Assignment common = assignment_for(network(), spec().objective, spec().data, most_rows);
    std::vector<Buffer<float>> workspaces(std::min<size_t>(common.threads, count));
    OpenTasks open(count);
    parallel_for(count, [&](size_t i, int worker) {
      Buffer<float>& workspace = workspaces[worker];
      if (workspace.size() == 0) workspace = Buffer<float>::uninitialized(kernels_.workspace_size(common));
      Assignment work = common;
      work.workspace = workspace.data();
      const FlushSubnormals flush;
      task(i, work);
      open.close_one();
    });
  }

  Assignment& with_weights(Assignment& work, size_t slot) {
    work.member = &member(slot);
    work.weights = vector(Part::weights, slot);
    return work;
  }

  Assignment& with_moments(Assignment& work, size_t slot) {
    work.first_moment = vector(Part::first_moment, slot);
    work.second_moment = vector(Part::second_moment, slot);
    return with_weights(work, slot);
  }

  const float* rows_of(Inputs inputs, size_t index) const {
    return inputs.x + (inputs.shared ? 0 : index * inputs.rows * network().inputs());
  }

  const Kernels& kernels_;
};

}  // namespace

bool threads_are_idle(int threads) { return open_tasks.load(std::memory_order_relaxed) < threads; }

void run_parts(int parts, void (*work)(const void*, int), const void* context) {
  parallel_for(parts, [=](size_t part, int /*worker*/) {
    const FlushSubnormals flush;
    work(context, static_cast<int>(part));
  });
}

std::unique_ptr<Engine> make_fused_engine(StackSpec spec, const Kernels& kernels) {
  return std::make_unique<FusedEngine>(std::move(spec), kernels);
}

size_t fused_workspace_bytes(const Network& network, size_t batch_size, const Kernels& kernels) {
  return sizeof(float) *
         kernels.workspace_size(assignment_for(network, {}, {.y_columns = 2 * network.outputs() + 1}, batch_size));
}

}  // namespace manyfit::cpu
