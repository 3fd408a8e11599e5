// The seam: all that the code above asks of an engine, on any device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "lib/engine/member.hpp"
#include "lib/program/network.hpp"

namespace manyfit {

/// The vectors that a member has, each as long as its network's parameters. All start at zero.
enum class Part : uint8_t { weights, first_moment, second_moment, best_weights, gradient, average };
constexpr size_t kParts = 6;

/// Parameters with optimizer settings of their own.
struct ParameterGroups {
  size_t count = 0;
  std::vector<size_t> of_variable{};      ///< for each of a member's variables, as they were declared
  std::vector<GroupSettings> settings{};  ///< [slots, count]
};

/// Members of one network, and what they learn from. Without a loss and data, an engine can still do all but advance,
/// validate and accumulate.
struct StackSpec {
  Network network;
  Dataset data{};
  std::vector<Member> members{};
  ParameterGroups groups{};
  /// The caller's own vectors in main memory, each on a cache line, for an engine that `borrows`. Any thread may ask.
  std::function<float*(Part, size_t slot)> lent{};
  bool has_average = false;  ///< even if none of these members has one
  bool streams = false;      ///< whether a GPU leaves the data and the lists of rows in host memory

  bool averages() const;
};

/// Positions in an engine's members, each at most once. Results come in the same order.
using Slots = std::span<const size_t>;

struct Segment {
  size_t slot;
  int64_t steps;
};

/// A batch that the caller supplies: [rows, inputs] for all members, or [slots, rows, inputs].
struct Inputs {
  Numbers x;
  size_t rows;
  bool shared = true;
};

enum class Mode : uint8_t { predicting, training };

/// One batch through all members in training mode, forward and then back.
struct OpenPass {
  Inputs inputs;
  Goal goal = Goal::backward_to_inputs;  ///< how far back it may go, if at all
  /// The caller's own, in main memory, if they are not to be the members'. They may replace those.
  ByVariable<const float> weights{};
  bool wants_tape = true;  ///< which changes no result
};

/// Where an open pass leaves its gradients, in main memory.
struct Gradients {
  /// In the shape of the inputs, and so summed over members that share them. Empty unless the goal reaches them.
  std::span<float> by_inputs{};
  /// Whether the members' own gradients get theirs added, and their states are updated.
  bool adds = false;
  /// For the caller's weights, with null for any that is not wanted.
  ByVariable<float> by_weights{};

  bool reach_weights() const { return adds || !by_weights.empty(); }
};

/// What a forward pass has computed for its way back.
class Tape {
 public:
  Tape() = default;
  Tape(Tape&&) = delete;
  virtual ~Tape() = default;
};

/// Holds one stack on one device. Calls return when their work is done, and must not overlap.
class Engine {
 public:
  explicit Engine(StackSpec spec);
  Engine(Engine&&) = delete;
  virtual ~Engine() = default;

  const Network& network() const { return spec_.network; }
  size_t size() const { return spec_.members.size(); }
  std::vector<size_t> all_slots() const;

  /// Between calls, anything but a member's lists of rows, scaling and batch size may be changed; the next call sees
  /// it.
  Member& member(size_t slot) { return spec_.members[slot]; }
  const Member& member(size_t slot) const { return spec_.members[slot]; }

  /// Whether it works in the vectors that were lent to it. Otherwise it has its own.
  virtual bool borrows() const { return false; }
  /// What validation, `keep_best` and prediction take: the moving average, if any member has one. That of a member
  /// without one is its weights.
  Part judged() const { return averages_ ? Part::average : Part::weights; }
  /// The sums over rows of the network's records. `advance`, `validate` and `accumulate` add to them.
  std::span<double> records(size_t slot) { return std::span(records_).subspan(slot * record_count_, record_count_); }

  /// Gives every member the initial weights of its seed and id.
  void initialize();

  // Whole segments.

  /// Trains each listed member for its steps, across epochs if need be. Members left out cost nothing.
  virtual void advance(std::span<const Segment> segments) = 0;
  /// Each member's loss on its validation_rows().
  virtual std::vector<LossSum> validate(Slots slots) = 0;
  /// Copies the judged vector to best_weights.
  virtual void keep_best(Slots slots) = 0;

  // One step, opened up. No call depends on an earlier one's activations: backward runs the forward pass again, with
  // the dropout masks of the member's current step.

  /// `outputs` is [slots, rows, outputs]. Dropout applies only in training.
  virtual void forward(Slots slots, Inputs inputs, Mode mode, std::span<float> outputs) = 0;
  /// Adds to each member's gradient. `input_gradient` is [slots, rows, inputs], or empty if it is not wanted.
  virtual void backward(Slots slots, Inputs inputs, std::span<const float> output_gradient,
                        std::span<float> input_gradient) = 0;
  /// Adds to each member's gradient that of its shard of a batch, taking about `batch_size` rows at a time, and
  /// returns the sums of those rows' losses. The loss must be one for each row, and no row may need another. Only an
  /// engine that was chosen for a Workload `in_shards` need have it.
  virtual std::vector<double> accumulate(Slots slots, std::span<const BatchShard> shards);
  /// Clips the gradient, takes the optimizer's step, counts it, and clears the gradient.
  virtual void apply(Slots slots) = 0;

  // The same for a loop that goes forward and then back. There must be rows.

  /// Returns null if the engine keeps no tapes, or has no room for this one.
  virtual std::shared_ptr<Tape> forward_taped(const OpenPass& pass, std::span<float> outputs);
  /// A `tape` must be of this very pass, and of the members' own weights only while those and their steps are
  /// unchanged. Without one, or if it has used it up before, it runs the forward pass again, and gives the same bits.
  virtual void backward_taped(const OpenPass& pass, const Tape* tape, std::span<const float> output_gradient,
                              const Gradients& gradients);

  // State. `values` covers one or more whole members, from `first_slot` on.

  virtual void read(Part part, size_t first_slot, std::span<float> values) = 0;
  virtual void write(Part part, size_t first_slot, std::span<const float> values) = 0;
  /// Writes the weights, and any moving average with them.
  void start_from(size_t first_slot, std::span<const float> weights);

 protected:
  const StackSpec& spec() const { return spec_; }
  bool any_drops(Slots slots) const;
  bool averages() const { return averages_; }
  /// Over the trained part of a vector, as it was declared or in the order of the kernels. None without groups.
  std::vector<GroupStretch> group_stretches(bool in_kernel_order = false) const;
  const GroupSettings* groups_of(size_t slot) const { return spec_.groups.settings.data() + slot * spec_.groups.count; }

 private:
  StackSpec spec_;
  bool averages_;
  size_t record_count_;
  std::vector<double> records_;
};

}  // namespace manyfit
