#pragma once

#include <manyfit/detail/stack.hpp>

#include "ensemble/options/settings.hpp"
#include "ensemble/stack/arrays.hpp"
#include "ensemble/stack/compiled_graph.hpp"
#include "ensemble/stack/engines.hpp"
#include "ensemble/stack/fit/fit_progress.hpp"
#include "lib/engine/weighing.hpp"

namespace manyfit {

/// A loss for each count of rows, where 0 stands for any.
using Losses = std::map<size_t, GraphPointer>;

struct StackState {
  StackState(Network layout, std::vector<Member> all, ParameterGroups groups, RunSettings settings);

  Members members;
  GraphPointer network;           ///< with an output, if there is one
  GraphPointer training_network;  ///< the same in training mode, where an importer's `network` has only the other
  Losses training;
  Losses validation;
  std::optional<Network> fitted;        ///< the training loss, as the last `fit` laid it out for its batches
  std::optional<FitProgress> progress;  ///< of a `fit` that may be resumed
  std::string notes;

  RunSettings where;
  Work work{};  ///< so far

  /// The same stack, but for its members and all that has been done with them.
  void take_graphs_of(const StackState& other);
  /// Whether `auto` should leave the work so far to the CPU, as in weighing.hpp.
  std::string_view case_for_cpu() const;

  // The open step. Nobody knows how long it will be used: under `auto` it starts on the CPU, and moves once its calls
  // so far would have repaid a GPU.

  Backend backend;
  bool is_undecided;
  Array input{};  ///< of the last forward, until the weights change
  bool has_gradient = false;

  Engines& engines_for(const GraphPointer& graph);
  /// For an optimizer's step, which needs no particular graph.
  Engines& latest_engines();
  /// [members, rows, outputs].
  std::vector<float> forward(const GraphPointer& graph, Inputs inputs, Mode mode, std::optional<int64_t> step = {},
                             std::optional<size_t> member = {});
  /// Adds to the gradient, and returns that by the inputs as [members, rows, inputs], if it is wanted.
  std::vector<float> backward(const GraphPointer& graph, Inputs inputs, std::span<const float> output_gradient,
                              bool to_inputs, std::optional<int64_t> step = {});
  /// Runs `pass` with a gradient of its own, which it returns.
  Buffer<float> apart(const std::function<void()>& pass);

 private:
  void weigh(const Network& network_of_call, Inputs inputs, bool is_backward);

  std::vector<std::pair<GraphPointer, std::unique_ptr<Engines>>> open_;
  int64_t samples_ = 0;
};

RunSettings where_to_run(const StackOptions& options);
void write_onnx(StackState& state, const std::filesystem::path& path, std::span<const detail::OutputPart> outputs);

}  // namespace manyfit
