// Turns a program's instructions into launches for all members of a pass.
#pragma once

#include <array>

#include "lib/engine/cuda/stacked/batched_products.hpp"
#include "lib/engine/cuda/stacked/nest.hpp"
#include "lib/program/program.hpp"

namespace manyfit::cuda {

struct Launcher {
  const Program& program;
  std::array<Vectors, program::kFlatSpaces> spaces;  ///< constants have a stride of zero
  Dataset data;
  int inputs;
  const BatchedProducts& products;
  cudaStream_t stream;
  Pass pass{};
  OpenBatch batch{};  ///< the caller's rows from the pass's first on, if it has any

  void enqueue(std::span<const program::Instruction> instructions) const;
  /// Adds the gradient that the program has left to `total`.
  void add_gradient_to(Vectors total) const;

 private:
  Nest nest_of(const program::Instruction& instruction) const;
  Tensors operand(const program::Instruction& instruction, int index) const;
  void enqueue_map(const program::Instruction& instruction) const;
  void move_rows(const program::Instruction& instruction) const;
  void enqueue_contraction(const program::Instruction& instruction) const;
  void enqueue_indexing(const program::Instruction& instruction) const;
  bool enqueue_matrix_product(const program::Instruction& instruction) const;
};

}  // namespace manyfit::cuda
