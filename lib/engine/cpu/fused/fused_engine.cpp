#include "lib/engine/cpu/fused/fused_engine.hpp"

#include <atomic>
#include <chrono>
#include <utility>

#include "lib/engine/cpu/flush_subnormals.hpp"
#include "lib/engine/cpu/fused/generated/routines.hpp"
#include "lib/engine/cpu/fused/open/open_passes.hpp"
#include "lib/engine/cpu/fused/profile.hpp"
#include "lib/engine/cpu/fused/turns.hpp"
#include "lib/engine/cpu/host_engine.hpp"
#include "lib/graph/node.hpp"
#include "lib/program/lowering/lower.hpp"

namespace manyfit::cpu {
namespace {

/// In parameters times rows: about half a millisecond.
constexpr int64_t kLeastCostOfTurn = 1 << 22;
/// Weights in another order than the kernels' are copied at each turn, which must be long enough to hide that.
constexpr int64_t kRowsToRepayReordering = 2048;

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

/// A chain's kernels look at each member's dropout rate themselves, so one program serves all.
std::shared_ptr<const Program> program_for(const Network& network, Goal goal, size_t rows, bool drops = false) {
  return network.program(
      goal, {.in_lanes = true, .rows = static_cast<int64_t>(rows), .drops = drops || network.chain() != nullptr});
}

Code code_of(const Program& program) {
  return {program.instructions.data(),
          program.chunk_begin,
          program.chunk_end,
          program.instructions.size(),
          program.operands.data(),
          program.steps.data(),
          program.float_constants.data(),
          program.chunk,
          program.capacity,
          program.drawn_rows,
          program.workspace,
          program.first_gradient,
          program.gradients,
          program.skips_layers};
}

Assignment assignment_for(const Network& network, const Program& program, const Code& code, Dataset data) {
  return {.code = &code,
          .layers = program.layers.data(),
          .depth = static_cast<int>(program.layers.size()),
          .is_chain = network.chain() != nullptr,
          .inputs = network.inputs(),
          .outputs = network.outputs(),
          .parameters = network.trained(),
          .length = network.parameters(),
          .objective = network.objective(),
          .data = data,
          .threads = thread_count()};
}

class FusedEngine final : public HostEngine<float> {
 public:
  FusedEngine(StackSpec spec, const Kernels& kernels) : HostEngine(std::move(spec)), kernels_(kernels) {
    if (averages()) learning_.push_back({Part::average, &Assignment::average});
  }

  void advance(std::span<const Segment> segments) override {
    uint32_t most_rows = 0;
    bool drops = false;
    for (const Segment& segment : segments) {
      most_rows = std::max(most_rows, member(segment.slot).batch_size);
      drops |= member(segment.slot).dropout > 0;
    }
    const size_t threads = std::min<size_t>(thread_count(), segments.size());
    const auto step_cost = static_cast<int64_t>(network().parameters() * most_rows);
    const auto reordering = static_cast<int64_t>(network().is_reordered() ? network().parameters() : 0);
    const int64_t least_cost = kLeastCostOfTurn + kRowsToRepayReordering * reordering;
    Turns turns(segments, threads, 1 + least_cost / std::max<int64_t>(step_cost, 1));
    const auto program = program_for(network(), Goal::train, most_rows, drops);
    run_tasks(threads, program, [&](size_t /*task*/, Assignment& work) {
      for (std::optional<Turns::Turn> turn; (turn = turns.next(turn));) {
        const size_t slot = turn->left.slot;
        Member own = member(slot);  // every step writes to it, and its neighbours are other threads'
        visit(work, slot, learning_, [&] {
          work.member = &own;
          profile_.is_wanted() ? advance_timed(program, work, turn->steps) : kernels_.advance(work, turn->steps);
        });
        member(slot) = own;
      }
    });
  }

  std::vector<LossSum> validate(Slots slots) override {
    uint32_t most_rows = 0;
    for (const size_t slot : slots) most_rows = std::max(most_rows, member(slot).valid.count);
    std::vector<LossSum> losses(slots.size());
    run_tasks(slots.size(), program_for(network(), Goal::validate, most_rows), [&](size_t i, Assignment& work) {
      visit(work, slots[i], judging_, [&] { losses[i] = kernels_.validate(work); });
    });
    return losses;
  }

  void forward(Slots slots, Inputs inputs, Mode mode, std::span<float> outputs) override {
    if (inputs.rows == 0) return;
    const auto program = mode == Mode::training ? program_for(network(), Goal::forward, inputs.rows, any_drops(slots))
                                                : program_for(network(), Goal::predict, inputs.rows);
    // Where rows are independent, even one member fills the cores. With very few, a task takes several members.
    constexpr size_t kRowsPerTask = 256;
    const size_t each = program->mixes_rows() ? inputs.rows : kRowsPerTask;
    const size_t pieces = (inputs.rows + each - 1) / each;
    const size_t together = std::clamp<size_t>(slots.size() / (size_t{8} * thread_count()), 1, 1 + 16 / inputs.rows);
    run_tasks((slots.size() + together - 1) / together * pieces, program, [&](size_t task, Assignment& work) {
      const size_t first = task % pieces * each;
      const size_t group = task / pieces * together;
      for (size_t i = group; i < std::min(group + together, slots.size()); ++i) {
        visit(work, slots[i], mode == Mode::training ? reading_ : judging_, [&] {
          kernels_.forward(work, rows_of(inputs, i), inputs.rows, {first, std::min(each, inputs.rows - first)},
                           &outputs[i * inputs.rows * network().outputs()]);
        });
      }
    });
  }

  void backward(Slots slots, Inputs inputs, std::span<const float> output_gradient,
                std::span<float> input_gradient) override {
    if (inputs.rows == 0) return;
    const OpenPass pass{inputs, input_gradient.empty() ? Goal::backward : Goal::backward_to_inputs};
    open_.backward(slots, pass, nullptr, output_gradient, {.by_inputs = input_gradient, .adds = true}, false);
  }

  std::shared_ptr<Tape> forward_taped(const OpenPass& pass, std::span<float> outputs) override {
    return open_.forward(slots_, pass, outputs);
  }

  void backward_taped(const OpenPass& pass, const Tape* tape, std::span<const float> output_gradient,
                      const Gradients& gradients) override {
    const auto* own = static_cast<const FusedTape*>(tape);
    open_.backward(slots_, pass, own != nullptr && own->claim(pass.inputs.rows) ? own : nullptr, output_gradient,
                   gradients, pass.inputs.shared);
  }

  std::vector<double> accumulate(Slots slots, std::span<const BatchShard> shards) override {
    uint32_t most_rows = 0;
    for (const BatchShard& shard : shards) most_rows = std::max(most_rows, shard.rows.count);
    std::vector<double> losses(slots.size());
    run_tasks(slots.size(), program_for(network(), Goal::train, most_rows, any_drops(slots)),
              [&](size_t i, Assignment& work) {
                visit(work, slots[i], differentiating_, [&] { losses[i] = kernels_.accumulate(work, shards[i]); });
              });
    return losses;
  }

  void apply(Slots slots) override {
    constexpr double kCostOfUpdate = 32;
    const Groups groups(slots.size(), kCostOfUpdate * static_cast<double>(network().parameters()));
    run_tasks(groups.count(), std::make_shared<const Program>(), [&](size_t group, Assignment& work) {
      for (size_t i = groups.first(group); i < groups.end(group); ++i) {
        aim(work, slots[i], learning_, declared_stretches_);
        work.gradient = vector(Part::gradient, slots[i]);
        kernels_.apply(work);
      }
    });
  }

 private:
  friend class OpenPasses<FusedEngine>;

  /// One of a member's vectors, as a kernel takes it.
  struct Use {
    Part part;
    float* Assignment::*place;
    bool changes = true;
  };
  using Uses = std::vector<Use>;

  /// Each thread keeps one workspace for all its tasks, so it is in that core's cache when the next member arrives.
  /// The tasks may run only an `excerpt`, and have `more` floats for their own use.
  void run_tasks(size_t count, const std::shared_ptr<const Program>& program,
                 const std::function<void(size_t, Assignment&)>& task, const Excerpt& excerpt = {}, size_t more = 0) {
    Code code = code_of(*program);
    code.excerpt = excerpt.empty() ? nullptr : excerpt.data();
    code.routines = routines_of(program, kernels_.generated_lanes);
    const Assignment common = assignment_for(network(), *program, code, spec().data);
    const size_t room = program->capacity > 0 ? more + reordering_room() : 0;
    Workspaces workspaces(count, program->capacity > 0 ? room + kernels_.workspace_size(common) : 0);
    OpenTasks open(count);
    parallel_for(count, [&](size_t i, int worker) {
      Assignment work = common;
      work.workspace = workspaces.of(worker) + room;
      const FlushSubnormals flush;
      task(i, work);
      open.close_one();
    });
  }

  float* own_room(const Assignment& work, size_t size) const { return work.workspace - reordering_room() - size; }

  std::shared_ptr<const Program> program_of(Slots slots, const OpenPass& pass) const {
    return program_for(network(), pass.goal, pass.inputs.rows, any_drops(slots));
  }

  void advance_timed(const std::shared_ptr<const Program>& program, Assignment work, int64_t steps) {
    Profile::Times times{.nanoseconds = std::vector<int64_t>(program->instructions.size()), .steps = steps};
    for (Member ahead = *work.member; ahead.step < work.member->step + steps; ++ahead.step) {
      const int64_t rows = program->drawn_rows > 0 ? program->drawn_rows : ahead.next_batch().size;
      times.rows += rows;
      // Code is generated once, which is no part of a step.
      for (const int64_t chunk : {std::min(rows, program->chunk), (rows - 1) % program->chunk + 1}) {
        if (work.code->routines != nullptr) routines_for_chunk(work.code->routines, static_cast<int>(chunk), false);
      }
    }
    work.nanoseconds = times.nanoseconds.data();
    const int64_t start = nanoseconds_now();
    kernels_.advance(work, steps);
    times.in_all = nanoseconds_now() - start;
    profile_.add(program, times);
  }

  void aim(Assignment& work, size_t slot, const Uses& uses, const std::vector<GroupStretch>& stretches) {
    work.member = &member(slot);
    work.data = spec().data.from(work.member->data_start);
    work.records = records(slot).data();
    work.stretches = stretches.empty() ? nullptr : stretches.data();
    work.groups = groups_of(slot);
    for (const Use& use : uses) work.*use.place = vector(use.part, slot);
  }

  /// Where the kernels want the parameters in another order, they work on copies, which lie before the workspace.
  void visit(Assignment& work, size_t slot, const Uses& uses, const auto& run) {
    aim(work, slot, uses, kernel_stretches_);
    if (!network().is_reordered()) return run();
    float* copy = work.workspace;
    for (const Use& use : uses) {
      copy -= reordering_room() / learning_.size();
      network().to_kernel_order(std::exchange(work.*use.place, copy), copy);
    }
    run();
    for (const Use& use : uses) {
      if (use.changes) network().from_kernel_order(work.*use.place, vector(use.part, slot));
    }
  }

  size_t reordering_room() const {
    return network().is_reordered() ? learning_.size() * ((network().parameters() + 15) / 16 * 16) : 0;
  }

  Numbers rows_of(Inputs inputs, size_t index) const {
    return inputs.x + (inputs.shared ? 0 : index * inputs.rows * network().inputs());
  }

  const Kernels& kernels_;
  Profile profile_;
  const std::vector<size_t> slots_ = all_slots();
  OpenPasses<FusedEngine> open_{*this, kernels_};
  Uses reading_{{Part::weights, &Assignment::weights, false}};
  Uses judging_{{judged(), &Assignment::weights, false}};
  Uses differentiating_{{Part::weights, &Assignment::weights, !network().computation().updates.empty()},
                        {Part::gradient, &Assignment::gradient}};
  Uses learning_{{Part::weights, &Assignment::weights},
                 {Part::first_moment, &Assignment::first_moment},
                 {Part::second_moment, &Assignment::second_moment}};
  std::vector<GroupStretch> declared_stretches_ = group_stretches();
  std::vector<GroupStretch> kernel_stretches_ = group_stretches(true);
};

}  // namespace

int64_t nanoseconds_now() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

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
  const auto program = program_for(network, costliest_goal(network), batch_size, true);
  return sizeof(float) * kernels.workspace_size(
                             assignment_for(network, *program, code_of(*program), {.y_columns = network.y_columns()}));
}

}  // namespace manyfit::cpu
