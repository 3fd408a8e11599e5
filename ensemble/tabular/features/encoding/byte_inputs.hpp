// Inputs that were given as bytes, as images are, and stay so.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lib/core/memory.hpp"
#include "lib/engine/numbers.hpp"

namespace manyfit {

class Cells;
struct Features;

/// A row-major matrix of the cells as they came, with what each is encoded as.
class ByteInputs {
 public:
  /// None unless each input is a column of bytes. `cells` has those of each of the features' columns, and `rows` of
  /// their rows are wanted. Where that is all of one matrix, it is not copied.
  static std::optional<ByteInputs> of(const Features& features, std::span<const Cells> cells, size_t rows);

  Numbers numbers() const;
  /// The matrix that is yet to be filled. Null if it is the table's own.
  uint8_t* to_fill() const { return borrowed_ ? nullptr : own_.data(); }
  /// Keeps the first `kept` bytes and adds `more` after them.
  void append(size_t kept, std::span<const uint8_t> more);

 private:
  void make_palettes(const Features& features);

  std::shared_ptr<const uint8_t> borrowed_;
  Buffer<uint8_t> own_;
  std::vector<float> palettes_;  ///< empty if each byte is encoded as its own number
  std::vector<uint32_t> palette_starts_;
};

}  // namespace manyfit
