// A program on its way to launches: operations, whose buffers have no addresses yet.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "lib/engine/cuda/stacked/kernel/command.hpp"
#include "lib/program/program.hpp"

namespace manyfit::cuda::stacked {

struct Loop {
  int64_t extent = 1;
  std::array<int64_t, program::kPlainMap.operands> strides{};  ///< by operand
  bool is_rows = false;                                        ///< whether it ends at each member's own rows
  int64_t whole = 0;  ///< if it is a piece of a longer loop, the extent of that

  bool operator==(const Loop&) const = default;
};

/// The outermost first.
using Loops = std::vector<Loop>;

int64_t turns_of(const Loops& loops);
/// Makes one loop of neighbours that can be one, unless they are over the rows.
Loops merged(const Loops& loops);

struct Address {
  program::Space space = program::Space::workspace;
  int buffer = -1;     ///< in the workspace
  int64_t offset = 0;  ///< from the start of that, or else of the space
};

/// What will be one command, or one call of cuBLAS.
struct Operation {
  Kind kind;
  std::vector<Address> operands{};
  int results = 1;
  Loops kept{};  ///< never empty. For cuBLAS, these number a member's products.
  Loops summed{};
  bool adds = false;
  bool accumulates = false;

  /// If so, `summed` has the rows of a product's result, its columns, and its depth.
  bool in_cublas = false;
  Helpers helpers{};
  std::span<const program::Step> steps{};
  int64_t entries = 0;
  int64_t entry_stride = 0;
  const program::Instruction* source = nullptr;  ///< for what else some kinds need

  bool has_helpers() const { return kind >= Kind::sum && !in_cublas; }
  /// Roughly, the numbers that it reads or writes for each operand.
  int64_t work() const;
  /// How many blocks it can keep busy.
  int64_t rounds() const;
};

/// The operations of one plan, in the program's order.
class Operations {
 public:
  static constexpr int kFactsBuffer = 0;

  /// For passes of so many rows.
  Operations(const Program& program, int64_t rows);

  /// Only one of a pass's starts `counts` its rows' weight.
  void add_start(bool counts);
  void add(std::span<const program::Instruction> instructions);
  void add(Operation operation);
  void copy(Address to, Address from, const Loops& loops);
  Address scratch(int64_t size);

  const std::vector<Operation>& list() const { return list_; }
  const std::vector<int64_t>& buffer_sizes() const { return buffer_sizes_; }

 private:
  Operation operation_of(const program::Instruction& instruction) const;

  const Program& program_;
  int64_t rows_;
  std::vector<Operation> list_;
  std::vector<int64_t> buffer_sizes_;
};

}  // namespace manyfit::cuda::stacked
