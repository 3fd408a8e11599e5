// N networks as one object, for people with a training loop of their own.
//
//     manyfit::Stack stack({.members = 100, .inputs = 32, .hidden = {16}, .outputs = 1, .lr = rates});
//     manyfit::Array out = stack.forward(x);   // [N, B, 1]
//     stack.backward(gradient_of_my_loss(out));
//     stack.step();
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <manyfit/per_member.hpp>

namespace manyfit {

/// Someone else's float32 numbers, in row-major order.
struct ArrayView {
  std::span<const float> values;
  std::vector<size_t> shape;
};

struct Array {
  std::vector<float> values;
  std::vector<size_t> shape;

  operator ArrayView() const { return {values, shape}; }  // NOLINT(google-explicit-constructor): as string to its view
};

/// The options mean what they do in `Options`. A list must have one value for each member.
struct StackOptions {
  int members = 1;
  int inputs = 0;
  Widths hidden{};
  int outputs = 1;
  std::string activation = "relu";
  std::string output_activation = "identity";
  PerMember<double> dropout{};

  PerMember<std::string> optimizer{};
  PerMember<double> lr{};
  PerMember<double> weight_decay{};
  PerMember<double> momentum{};
  PerMember<double> beta1{};
  PerMember<double> beta2{};
  PerMember<double> epsilon{};
  PerMember<double> clip{};

  uint64_t seed = 0;
  std::string devices = "auto";
  std::string engine = "auto";
  std::string precision = "fp32";
  int threads = 0;
};

/// N is the members and B the rows of a batch. An input is [B, inputs], shared by all members, or [N, B, inputs].
class Stack {
 public:
  explicit Stack(const StackOptions& options);
  Stack(Stack&& other) noexcept;
  Stack& operator=(Stack&& other) noexcept;
  ~Stack();

  /// [N, B, outputs], with dropout. The input is remembered for `backward`.
  Array forward(const ArrayView& x);
  /// The same without dropout, and nothing is remembered.
  Array predict(const ArrayView& x);
  /// Takes the loss's gradient by the last `forward`'s result, adds to the weights' gradients, and returns the gradient
  /// by that call's input, in the input's shape.
  Array backward(const ArrayView& output_gradient);
  /// Takes one step of each member's optimizer, and clears the gradients.
  void step();
  /// For a schedule of one's own.
  void set_lr(const PerMember<double>& lr);

  size_t members() const;
  /// Dense layers, the output layer included.
  size_t layers() const;
  Array weight(size_t layer) const;  ///< [N, out, in]
  Array bias(size_t layer) const;    ///< [N, out]
  void set_weight(size_t layer, const ArrayView& values);
  void set_bias(size_t layer, const ArrayView& values);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace manyfit
