// A program for the open step, cut where the gradient by the output comes in.
#pragma once

#include <memory>
#include <vector>

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/program/program.hpp"

namespace manyfit::cpu {

/// For each of a program's instructions, whether it is run.
using Excerpt = std::vector<uint8_t>;

/// Every way through is an excerpt of one program, so a gradient has the same bits with a tape and without.
struct Halves {
  explicit Halves(std::shared_ptr<const Program> whole);

  struct WayBack {
    Excerpt to_all;
    Excerpt to_inputs;  ///< without the parameters' gradient, and without changes to the state
  };

  std::shared_ptr<const Program> program;
  /// The buffers that the first half leaves to the second. None if the program cannot be cut.
  std::vector<KeptBuffer> kept;
  Excerpt forward;
  WayBack from_tape;
  WayBack from_inputs;
};

}  // namespace manyfit::cpu
