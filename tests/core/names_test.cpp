#include "lib/core/names.hpp"

#include <array>

#include <manyfit/error.hpp>

#include "tests/support/catch.hpp"

namespace manyfit {

constexpr std::array<std::string_view, 3> kChoices{"relu", "leaky-relu", "tanh"};

TEST_CASE("a choice is found whatever its case or dash") {
  CHECK(find_choice("activation", "ReLU", kChoices) == 0);
  CHECK(find_choice("activation", "leaky_relu", kChoices) == 1);
}

TEST_CASE("a wrong choice is answered with the right ones") {
  CHECK_THROWS_AS(find_choice("activation", "", kChoices), InputError);
  CHECK_THROWS_WITH(find_choice("activation", "tahn", kChoices),
                    "activation cannot be 'tahn': choose relu, leaky-relu or tanh. Did you mean 'tanh'?");
  CHECK(suggest("softmax", kChoices).empty());
}

}  // namespace manyfit
