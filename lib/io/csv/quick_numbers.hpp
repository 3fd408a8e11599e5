// The numbers of a row, converted without a loop over their digits, to the doubles that any exact parser gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/io/csv/byte_vector.hpp"

namespace manyfit {

class QuickNumbers {
 public:
  /// How many bytes before a cell may be read, though not used. So may 16 after it.
  static constexpr size_t kLead = 40;

  struct Long {
    uint64_t whole;
    size_t index;
    int power;  ///< Of ten.
    bool negative;
  };

  QuickNumbers(std::vector<size_t> columns, char decimal);

  const std::vector<size_t>& columns() const { return columns_; }

  /// Takes up to 19 significant digits, with an exponent such as e-05 or without. Column i lies
  /// between `separators` i and i + 1. Returns the positions in `values` of the cells that it left alone, some of which
  /// may be numbers too.
  std::span<const size_t> parse(const char* const* separators, double* values);

 private:
  std::vector<size_t> columns_;
  char decimal_;
  std::vector<ByteVector> digits_;
  std::vector<double> divisors_;
  std::vector<Long> long_;
  std::vector<size_t> left_;
};

}  // namespace manyfit
