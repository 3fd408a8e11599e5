#pragma once

#include <manyfit/detail/stack.hpp>

#include "ensemble/options/settings.hpp"
#include "ensemble/stack/arrays.hpp"
#include "ensemble/stack/compiled_graph.hpp"
#include "ensemble/stack/engines.hpp"
#include "ensemble/stack/fit/fit_progress.hpp"
#include "ensemble/stack/tapes.hpp"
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
  std::optional<Network> fitted;                  ///< the training loss, as the last `fit` laid it out for its batches
  std::pair<std::string, std::string> fitted_on;  ///< the label and the reason of its backend
  std::optional<FitProgress> progress;            ///< of a `fit` that may be resumed
  std::string notes;

  RunSettings where;
  Work work{};  ///< so far

  /// The same stack, but for its members and all that has been done with them.
  void take_graphs_of(const StackState& other);
  /// Whether `auto` should leave the work so far to the CPU, as in weighing.hpp.
  std::string_view case_for_cpu() const;
  /// Under `auto`, data on a GPU draws the stack there, whatever the size of its work.
  void note_data_in(Memory memory);
  /// For this rank's devices.
  std::vector<BackendRequest> requests() const;

  // The open step. Nobody knows how long it will be used: under `auto` it starts on the CPU, and moves once its calls
  // so far would have repaid a GPU.

  Backend backend;
  bool is_undecided;
  Array input{};  ///< of the last forward, until the weights change
  bool has_gradient = false;
  Tapes tapes{members};

  /// Notes the data, and moves at once if that draws it to a GPU.
  void follow(Memory memory, const Network& network_of_call);
  Engines& engines_for(const GraphPointer& graph);
  /// For an optimizer's step, which needs no particular graph.
  Engines& latest_engines();
  /// One with vectors that are not the members'. They are at `step`, or else at their own.
  Engine& spare_engine_for(const GraphPointer& graph, std::optional<int64_t> step);

  // Arrays may be on the host, or in the backend's memory.

  /// `outputs` is [members, rows, outputs].
  void forward(const GraphPointer& graph, Inputs inputs, Mode mode, std::span<float> outputs,
               std::optional<size_t> member = {});
  /// Adds to the gradient. `input_gradient` is [members, rows, inputs], or empty if it is not wanted.
  void backward(const GraphPointer& graph, Inputs inputs, std::span<const float> output_gradient,
                std::span<float> input_gradient);

  // The same in training mode and with results on the host, where the way back need not run the forward pass again.

  /// It keeps the tape of a pass with the members' own weights. Only one with the caller's takes a `step`, and returns
  /// its tape.
  std::shared_ptr<Tape> forward_taped(const GraphPointer& graph, const OpenPass& pass, std::span<float> outputs,
                                      std::optional<int64_t> step = {});
  void backward_taped(const GraphPointer& graph, const OpenPass& pass, std::span<const float> output_gradient,
                      const Gradients& gradients, std::optional<int64_t> step = {}, const Tape* tape = nullptr);

 private:
  void weigh(const Network& network_of_call, Inputs inputs, bool is_backward);
  void move_to_gpu(const Network& network_of_call);

  std::vector<std::pair<GraphPointer, std::unique_ptr<Engines>>> open_;  ///< the latest last
  std::map<GraphPointer, std::unique_ptr<Engine>> spare_;
  Memory data_memory_;
  size_t data_turn_ = 0;  ///< that GPU's place among the usable ones
  int64_t samples_ = 0;
};

namespace detail {

/// Checks its shape and its values.
Inputs inputs_of_call(const OpenCall& call, size_t members);
inline ArrayShape matrices(size_t members, size_t rows, int columns) {
  return {members, rows, static_cast<size_t>(columns)};
}

}  // namespace detail

RunSettings where_to_run(const StackOptions& options);
void write_onnx(StackState& state, const std::filesystem::path& path, std::span<const detail::OutputPart> outputs);

}  // namespace manyfit
