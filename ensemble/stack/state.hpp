#pragma once

#include <functional>

#include <manyfit/stack.hpp>

#include "ensemble/stack/arrays.hpp"
#include "lib/engine/backend.hpp"
#include "lib/engine/weighing.hpp"

namespace manyfit {

struct Stack::State {
  State(Network network, const StackOptions& options);

  Backend backend;
  std::unique_ptr<Engine> engine;
  std::vector<size_t> slots;
  std::vector<size_t> output_inputs;  ///< the places of those that the output needs
  int threads = 0;
  Array input{};  ///< of the last forward, until the weights change
  bool has_gradient = false;

  // Nobody knows how long a stack will be used. Under `auto` it starts on the CPU, and moves once its calls so far
  // would have repaid a GPU.
  BackendRequest request;
  bool is_undecided = false;
  Work work{};

  const Network& network() const { return engine->network(); }
  std::vector<Member> members() const;
  /// The weights, the moments and the gradient.
  void copy_vectors(Engine& from, Engine& to) const;
  /// Another engine, with these members and a copy of their vectors.
  std::unique_ptr<Engine> copy_to(const Backend& to, std::vector<Member> own, Dataset data = {}) const;

  // The open step.

  InputArrays inputs_of(const std::vector<ArrayView>& arrays, std::string_view user) const;
  ArrayShape output_shape(size_t rows) const;
  Array forward(const std::vector<ArrayView>& arrays, Mode mode, std::string_view user);
  /// Runs one pass of the engine, on the device that is right by now.
  void run(const InputArrays& arrays, bool backward, const std::function<void(Inputs)>& pass);

  // Whole segments.

  InputArrays data_of(const NamedArrays& arrays, std::string_view user) const;
  /// An engine that has the data, on the device that is right for the work so far.
  std::unique_ptr<Engine> with_data(const InputArrays& data, const std::vector<Member>& own);

  const Network::Place& place_of(const std::string& name) const;
};

}  // namespace manyfit
