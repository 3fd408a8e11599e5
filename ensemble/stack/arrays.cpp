#include "ensemble/stack/arrays.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit {
namespace {

using graph::Op;
using graph::Type;

size_t element_count(const ArrayShape& shape) {
  return std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

/// How many entries or classes there are for an input to choose among, if the graph uses all of it so.
std::optional<int64_t> choices_for(const graph::Nodes& nodes, int input) {
  std::optional<int64_t> fewest;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const graph::Node& node = nodes[id];
    const std::optional<Objective> objective = objective_of(node);
    if (node.op != Op::gather && !(objective && objective->link() == Link::softmax)) continue;
    int source = node.operands[1];
    while (nodes[source].op >= Op::cast && nodes[source].op <= Op::transpose) source = nodes[source].operands[0];
    const int64_t choices = nodes[node.operands[0]].shape[objective ? 1 : node.integers[0]];
    if (source == input && choices != graph::kRows) fewest = std::min(fewest.value_or(choices), choices);
  }
  return fewest;
}

void check_values(const Network& network, size_t input, const ArrayView& array) {
  const graph::Variable& variable = *network.places()[input].variable;
  if (variable.type == Type::real) return;
  const std::optional<int64_t> choices =
      variable.type == Type::boolean ? 2 : choices_for(*network.computation().nodes, static_cast<int>(input));
  const auto least = static_cast<float>(choices ? 0 : -graph::kMaxInteger);
  const auto most = static_cast<float>(choices ? *choices - 1 : graph::kMaxInteger);
  const auto wrong = std::ranges::find_if(
      array.values, [&](float value) { return !(value >= least && value <= most && value == std::floor(value)); });
  if (wrong == array.values.end()) return;
  refuse("The input '{}' takes whole numbers from {:.0f} to {:.0f}, but its value number {} is {}.", variable.name,
         least, most, wrong - array.values.begin(), *wrong);
}

struct Given {
  Network::Place place;
  const float* values;
  bool is_shared;
};

InputArrays::Matrix side_by_side(const std::vector<Given>& arrays, size_t members, size_t rows, size_t width) {
  const bool is_shared = std::ranges::all_of(arrays, &Given::is_shared);
  InputArrays::Matrix matrix{arrays.empty() ? nullptr : arrays[0].values, is_shared ? 0 : rows * width};
  if (arrays.empty() || arrays[0].place.size == width) return matrix;
  matrix.packed.resize((is_shared ? 1 : members) * rows * width);
  for (const auto& [place, values, shared] : arrays) {
    for (size_t row = 0; row < matrix.packed.size() / width; ++row)
      std::copy_n(values + (shared ? row % rows : row) * place.size, place.size,
                  &matrix.packed[row * width + place.offset]);
  }
  matrix.values = matrix.packed.data();
  return matrix;
}

}  // namespace

Array zeros(ArrayShape shape) { return {std::vector<float>(element_count(shape)), std::move(shape)}; }

void expect_shape(const ArrayView& array, const ArrayShape& shape, std::string_view what) {
  if (array.shape != shape) refuse("{} must have the shape {}, not {}.", what, shape, array.shape);
  if (array.values.size() != element_count(shape)) {
    refuse("{} has the shape {}, which takes {} values, but {} were given.", what, shape, element_count(shape),
           array.values.size());
  }
}

ArrayShape shape_after(ArrayShape leading, const graph::Shape& shape) {
  leading.insert(leading.end(), shape.begin() + graph::row_axes(shape), shape.end());
  return leading;
}

std::vector<size_t> inputs_for(const Network& network, const std::vector<graph::Tensor>& results) {
  const std::vector<int> uses = count_uses(results);
  return indices_where(network.places().size(), [&](size_t index) {
    return network.places()[index].holder != Network::Holder::member && uses[index] > 0;
  });
}

std::vector<ArrayView> arrays_for(const Network& network, const std::vector<size_t>& inputs, const NamedArrays& given,
                                  std::string_view user) {
  const auto names = collect<std::string>(inputs, [&](size_t input) { return network.places()[input].variable->name; });
  const std::string wanted = names.empty() ? "none" : fmt::format("'{}'", fmt::join(names, "', '"));
  for (const auto& [name, array] : given) {
    if (std::ranges::find(names, name) == names.end())
      refuse("{} has no use for the array {}. Of this graph's inputs, it reads {}.", user, excerpt(name), wanted);
  }
  return collect<ArrayView>(names, [&](const std::string& name) {
    if (!given.contains(name))
      refuse("{} lacks the array '{}'. Of this graph's inputs, it reads {}.", user, name, wanted);
    return given.at(name);
  });
}

InputArrays::InputArrays(const Network& network, size_t members, const std::vector<size_t>& inputs,
                         const std::vector<ArrayView>& arrays) {
  std::vector<Given> for_x;
  std::vector<Given> for_y;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Network::Place& place = network.places()[inputs[i]];
    const ArrayView& array = arrays[i];
    const std::string what =
        network.has_loss() || inputs.size() > 1 ? fmt::format("The input '{}'", place.variable->name) : "The input";
    const size_t rank = place.variable->shape.size();
    const bool is_shared = array.shape.size() == rank;
    if (!is_shared && (array.shape.size() != rank + 1 || array.shape[0] != members)) {
      const std::string rest =
          fmt::format("B{}{}", rank > 1 ? ", " : "", fmt::join(shape_after({}, place.variable->shape), ", "));
      refuse("{0} must have the shape [{1}] or [{2}, {1}], not {3}.", what, rest, members, array.shape);
    }
    if (i == 0) rows = array.shape[is_shared ? 0 : 1];
    expect_shape(array, shape_after(is_shared ? ArrayShape{rows} : ArrayShape{members, rows}, place.variable->shape),
                 what);
    check_values(network, inputs[i], array);
    (place.holder == Network::Holder::x ? for_x : for_y).push_back({place, array.values.data(), is_shared});
  }
  x = side_by_side(for_x, members, rows, network.inputs());
  y = side_by_side(for_y, members, rows, network.y_columns());
}

}  // namespace manyfit
