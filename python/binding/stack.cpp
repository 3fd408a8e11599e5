#include <manyfit/detail/options.hpp>

#include "python/binding/binding.hpp"

namespace manyfit::python {
namespace {

using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;

ArrayView view_of(const Floats& array) {
  return {{array.data(), array.size()}, {array.shape_ptr(), array.shape_ptr() + array.ndim()}};
}

/// The options that a stack shares with training come as `Options`, so that they are spelled in the same way.
Stack make_stack(const Options& options, int inputs, int outputs, const std::string& output_activation) {
  StackOptions own = detail::stack_options(options);
  own.inputs = inputs;
  own.outputs = outputs;
  own.output_activation = output_activation;
  return Stack(own);
}

template <Array (Stack::*kPass)(const ArrayView&)>
nb::ndarray<nb::numpy, float> pass(Stack& stack, const Floats& values) {
  Array result = without_gil([&] { return (stack.*kPass)(view_of(values)); });
  return to_numpy(std::move(result.values), result.shape);
}

template <Array (Stack::*kRead)(size_t) const>
nb::ndarray<nb::numpy, float> copy_of(const Stack& stack, size_t layer) {
  Array result = without_gil([&] { return (stack.*kRead)(layer); });
  return to_numpy(std::move(result.values), result.shape);
}

template <void (Stack::*kWrite)(size_t, const ArrayView&)>
void write(Stack& stack, size_t layer, const Floats& values) {
  without_gil([&] { (stack.*kWrite)(layer, view_of(values)); });
}

}  // namespace

void bind_stack(nb::module_& module) {
  // The package lets one thread in at a time.
  nb::class_<Stack>(module, "Stack")
      .def("forward", &pass<&Stack::forward>)
      .def("predict", &pass<&Stack::predict>)
      .def("backward", &pass<&Stack::backward>)
      .def("step", &Stack::step, WithoutGil())
      .def("set_lr", [](Stack& stack, const Options& options) { stack.set_lr(options.lr); })
      .def("members", &Stack::members)
      .def("layers", &Stack::layers)
      .def("weight", &copy_of<&Stack::weight>)
      .def("bias", &copy_of<&Stack::bias>)
      .def("set_weight", &write<&Stack::set_weight>)
      .def("set_bias", &write<&Stack::set_bias>);
  module.def("make_stack", &make_stack, WithoutGil());
}

}  // namespace manyfit::python
