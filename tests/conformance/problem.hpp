// Small random problems, and the few moves that every conformance test makes.
#pragma once

#include <memory>
#include <ostream>
#include <span>
#include <vector>

#include "lib/engine/backend.hpp"
#include "lib/nn/blueprint.hpp"
#include "tests/conformance/candidates.hpp"
#include "tests/support/catch.hpp"

/// Declares `backend`, and runs the rest of the test once for each candidate.
#define FOR_EACH_BACKEND()                                    \
  const Backend backend = GENERATE(from_range(candidates())); \
  INFO(backend.label())

namespace manyfit::conformance {

using Floats = std::vector<float>;

struct Shape {
  int inputs = 5;
  std::vector<int> hidden{13, 7};
  int outputs = 3;
  uint32_t batch_size = 10;
  Loss loss = Loss::mse;
  Activation activation = Activation::tanh;
  Activation output_activation = Activation::identity;
};
std::ostream& operator<<(std::ostream& out, const Shape& shape);

/// Sizes on both sides of every vector, tile and chunk boundary.
std::vector<Shape> awkward_shapes();
std::vector<Activation> all_activations();
/// Each kind of layer alone and beside the others.
std::vector<Blueprint> layered_blueprints();
/// Each loss, with and without all that it can take.
std::vector<Objective> all_objectives();

Floats random_floats(size_t count, uint64_t seed);

/// Random data of two and a half batches, and members that train on all of it.
struct Problem {
  explicit Problem(const Shape& shape, uint32_t members = 3);
  Problem(const Blueprint& blueprint, const Objective& objective, uint32_t batch_size, uint32_t members = 3);
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  /// An engine with initial weights.
  std::unique_ptr<Engine> start(const Backend& backend) const;

  Floats x;
  Floats y;
  StackSpec spec;

 private:
  Problem(const Network& network, const Objective& objective, uint32_t batch_size, uint32_t members);
};

void advance_all(Engine& engine, int64_t steps);
Floats read(Engine& engine, Part part, size_t slot);
Floats forward_all(Engine& engine, Inputs inputs, Mode mode);

/// |actual - expected| / |expected| in the Euclidean norm; infinite if a value is NaN.
double distance(std::span<const float> actual, std::span<const float> expected);
/// The distance that rounding explains on this backend.
double tolerance(const Backend& backend);
/// The same for gradients and what follows from them, which a kink in `network` makes far more sensitive to TF32.
double tolerance(const Backend& backend, const Network& network);
/// The distance that a member's neighbours or an interruption may cause: none, where the order of sums is fixed.
double neighbour_tolerance(const Backend& backend);

/// Holds open passes with a tape, and with lent weights, to `backward` on engines that `start` makes.
void check_tapes(const Backend& backend, const std::function<std::unique_ptr<Engine>()>& start, Inputs inputs);

/// Trains on the backend and on the reference, and compares each member's change of weights, moments and losses.
void check_training(const Backend& backend, const Problem& problem, int64_t steps);

}  // namespace manyfit::conformance
