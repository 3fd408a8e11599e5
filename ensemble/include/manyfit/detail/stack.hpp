// What an importer needs beside <manyfit/stack.hpp>. It learns of a network, a loss and their inputs only as they are
// used, so its stack begins as variables alone, and then runs many graphs that declare the same ones.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <manyfit/graph.hpp>
#include <manyfit/stack.hpp>

namespace manyfit {
class CompiledGraph;
class Tape;
}  // namespace manyfit

namespace manyfit::detail {

/// Some columns of an output that holds several.
struct OutputPart {
  std::string name;
  graph::Shape shape;
  graph::Type type;
};

struct InputInfo {
  std::string name;
  graph::Shape shape;
  graph::Type type;
  bool is_read;  ///< by the output
};

/// A finished graph, with its programs. Copies are cheap.
class Compiled {
 public:
  explicit Compiled(const graph::Graph& graph);
  explicit Compiled(std::shared_ptr<const CompiledGraph> graph) : graph_(std::move(graph)) {}

  /// A row of x has the values of those that the output reads, side by side in this order.
  std::vector<InputInfo> inputs() const;
  graph::Shape output_shape() const;
  /// With a built-in loss of its output and a further input, "y".
  Compiled with_loss(const std::string& name) const;
  Compiled without_dropout() const;
  /// Its backward pass on so many rows, as lib/nn/rows.hpp has it.
  Compiled backward_pass(size_t rows) const;

  const std::shared_ptr<const CompiledGraph>& get() const { return graph_; }

 private:
  std::shared_ptr<const CompiledGraph> graph_;
};

/// A loss for each count of rows, where 0 stands for any.
using Losses = std::map<size_t, Compiled>;

/// One pass of a graph with an output. `x` is [rows, inputs] or [members, rows, inputs].
struct OpenCall {
  Compiled graph;
  ArrayView x;
  std::optional<int64_t> step{};  ///< for the random numbers of a pass with the caller's own weights
};

/// How far back a pass may be followed. The inputs lie beyond the weights.
enum class Reach : uint8_t { none, weights, inputs };

/// A call in training mode with all its arrays on the host, forward and then back.
struct HostPass {
  OpenCall call;
  Reach reach = Reach::inputs;
  /// The caller's own, if they are not to be the stack's: [members, ...] for each variable.
  std::vector<std::span<const float>> weights{};
  /// The way forward leaves it here if they are. Without it, the way back runs forward again.
  std::shared_ptr<Tape> tape{};
};

struct HostGradients {
  std::span<float> by_x{};  ///< in its shape, if the pass reaches it
  bool adds = false;        ///< to the stack's own gradient
  /// Like the caller's own weights, and empty for any that is not wanted.
  std::vector<std::span<float>> by_weights{};
};

/// Memory that lasts as long as its owner: a vector for each member, `stride` apart, with the parameters first.
struct SharedVectors {
  std::shared_ptr<void> owner;
  float* first;
  size_t stride;
};

struct VariableInfo {
  std::string name;
  graph::Shape shape;
  bool is_trained;
  size_t offset;  ///< in a member's vector
};

class StackAccess {
 public:
  explicit StackAccess(Stack& stack) : state_(*stack.state_) {}
  /// For a graph of variables alone.
  static Stack make(const graph::Graph& variables, const StackOptions& options);
  static bool is_stack_file(const std::filesystem::path& path);

  StackState& state() const { return state_; }
  std::vector<VariableInfo> variables() const;
  /// The importer's own text, which the file keeps.
  std::string& notes() const;
  /// For `predict` and the file.
  std::optional<Compiled> network() const;
  void set_network(const Compiled& network) const;
  /// The same one in training mode, with its updates, for an ensemble that takes the stack's network.
  void set_training_network(const Compiled& network) const;
  /// For `fit`, `evaluate` and the file.
  void set_losses(const Losses& training, const Losses& validation) const;
  std::pair<Losses, Losses> losses() const;
  /// The engine of the last `fit`, as in "cpu:0 fused avx2", and why it was chosen where that is not plain.
  std::pair<std::string, std::string> fitted_on() const;

  /// [members, rows, outputs]. With `member`, only that one runs, on `x` of [rows, inputs].
  Array predict(const OpenCall& call, std::optional<size_t> member) const;
  void forward(HostPass& pass, std::span<float> outputs) const;
  void backward(const HostPass& pass, const ArrayView& output_gradient, const HostGradients& to) const;

  /// A variable as training has it, [members, ...], which with `average` is not what Stack::get gives.
  Array latest(const std::string& name) const;
  /// Stack::set for a stack that has done nothing yet.
  void start_with(const std::string& name, const ArrayView& values) const;
  /// For a state that a pass has changed. Unlike Stack::set, it touches nothing else.
  void set_latest(const std::string& name, const ArrayView& values) const;
  /// The stack's own weights. From then on it takes them to have changed before each call.
  SharedVectors share_weights() const;
  void export_onnx(const std::filesystem::path& path, const std::vector<OutputPart>& outputs) const;

 private:
  StackState& state_;
};

}  // namespace manyfit::detail
