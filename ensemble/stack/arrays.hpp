// A caller's arrays as the matrices that an engine reads.
#pragma once

#include <string_view>
#include <vector>

#include <manyfit/stack.hpp>

#include "lib/program/network.hpp"

namespace manyfit {

using ArrayShape = std::vector<size_t>;

Array zeros(ArrayShape shape);
void expect_shape(const ArrayView& array, const ArrayShape& shape, std::string_view what);
/// `leading`, and then the axes of `shape` that are not the rows.
ArrayShape shape_after(ArrayShape leading, const graph::Shape& shape);

/// The places of the inputs that these results need, as they were declared.
std::vector<size_t> inputs_for(const Network& network, const std::vector<graph::Tensor>& results);

/// In the order of `inputs`. Refuses a name too few or too many.
std::vector<ArrayView> arrays_for(const Network& network, const std::vector<size_t>& inputs, const NamedArrays& given,
                                  std::string_view user);

/// One array for each of some inputs: [rows, ...] for all members, or [members, rows, ...].
class InputArrays {
 public:
  struct Matrix {
    const float* values = nullptr;
    size_t member_stride = 0;
    std::vector<float> packed{};  ///< unless it is one array as it came
  };

  /// Refuses arrays that do not fit the inputs. It borrows the arrays.
  InputArrays(const Network& network, size_t members, const std::vector<size_t>& inputs,
              const std::vector<ArrayView>& arrays);

  size_t rows = 0;
  Matrix x;
  Matrix y;
};

}  // namespace manyfit
