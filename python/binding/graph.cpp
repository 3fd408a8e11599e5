#include <functional>

#include <manyfit/detail/graph.hpp>
#include <manyfit/detail/stack.hpp>

#include "python/binding/binding.hpp"

namespace manyfit::python {
namespace {

using graph::Graph;
using graph::Shape;
using graph::Tensor;
using graph::Type;
using Tensors = std::vector<Tensor>;

graph::Axes axes_from(const std::vector<int>& listed) {
  graph::Axes axes;
  axes.listed = listed;
  return axes;
}

/// Each has the name that _trace/ops.py gives it.
void bind_operations(nb::module_ module) {
  using Unary = Tensor (*)(const Tensor&);
  using Binary = Tensor (*)(const Tensor&, const Tensor&);
  using Along = Tensor (*)(const Tensor&, int);
  using Reduction = Tensor (*)(const Tensor&, const graph::Axes&, bool);
  const auto bind_all = [&]<class Function>(std::initializer_list<std::pair<const char*, Function>> all) {
    for (const auto& [name, function] : all) module.def(name, function);
  };
  bind_all.operator()<Unary>({{"exp", graph::exp},
                              {"log", graph::log},
                              {"sqrt", graph::sqrt},
                              {"sin", graph::sin},
                              {"cos", graph::cos},
                              {"tanh", graph::tanh},
                              {"sigmoid", graph::sigmoid},
                              {"erf", graph::erf},
                              {"floor", graph::floor},
                              {"abs", graph::abs},
                              {"layer_norm", graph::layer_norm},
                              {"stop_gradient", graph::stop_gradient},
                              {"cotangent", detail::cotangent}});
  bind_all.operator()<Binary>({{"add", graph::operator+},
                               {"subtract", graph::operator-},
                               {"multiply", graph::operator*},
                               {"divide", graph::operator/},
                               {"power", graph::pow},
                               {"maximum", graph::maximum},
                               {"minimum", graph::minimum},
                               {"less", graph::operator<},
                               {"less_equal", graph::operator<=},
                               {"equal", graph::equal},
                               {"matmul", graph::matmul},
                               {"cross_entropy", graph::cross_entropy}});
  bind_all.operator()<Along>({{"softmax", graph::softmax},
                              {"log_softmax", graph::log_softmax},
                              {"cumsum", graph::cumsum},
                              {"cumprod", graph::cumprod},
                              {"argsort", graph::argsort}});
  for (const auto& [name, reduce] : std::initializer_list<std::pair<const char*, Reduction>>{
           {"sum", graph::sum}, {"mean", graph::mean}, {"max", graph::max}, {"min", graph::min}}) {
    module.def(name,
               [own = reduce](const Tensor& x, const std::vector<int>& axes) { return own(x, axes_from(axes), true); });
  }
  module.def("where", graph::where)
      .def("cast", graph::cast)
      .def("activation", graph::activate)
      .def("reshape", graph::reshape)
      .def("broadcast", graph::broadcast_to)
      .def("transpose", graph::transpose)
      .def("slice", graph::slice)
      .def("concatenate", graph::concatenate)
      .def("pad", graph::pad)
      .def("windows", detail::windows)
      .def("overlap_add", detail::overlap_add)
      .def("conv", graph::conv)
      .def("conv_transpose", graph::conv_transpose)
      .def("max_pool", graph::max_pool)
      .def("avg_pool", graph::avg_pool)
      .def("lstm", detail::lstm)
      .def("gru", detail::gru)
      .def("take", graph::take)
      .def("gather", graph::take_along_axis)
      .def("scatter", detail::scatter_add)
      .def("with_gradient", detail::with_gradient);
}

Tensor constant(Graph& graph, const Floats& values, Type type) {
  return graph.constant({values.data(), values.data() + values.size()},
                        {values.shape_ptr(), values.shape_ptr() + values.ndim()}, type);
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::enum_<Type>(module, "Type")
      .value("boolean", Type::boolean)
      .value("integer", Type::integer)
      .value("real", Type::real);
  nb::class_<Tensor>(module, "Tensor").def_prop_ro("shape", &Tensor::shape);
  nb::class_<graph::Window>(module, "Window").def(nb::init<Shape, Shape, Shape, Shape, int64_t>());
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("input", &Graph::input)
      .def("parameter",
           [](Graph& graph, const std::string& name, const Shape& shape) { return graph.parameter(name, shape); })
      .def("state", [](Graph& graph, const std::string& name, const Shape& shape) { return graph.state(name, shape); })
      .def("constant", &constant)
      .def("arange", &Graph::arange)
      .def("uniform", &Graph::uniform)
      .def("rows", &Graph::rows)
      .def("step", &Graph::step)
      .def("output", &Graph::output)
      .def("loss", &Graph::loss)
      .def("record", &Graph::record)
      .def("update", &Graph::update);
  bind_operations(module.def_submodule("operations"));

  nb::class_<detail::Compiled>(module, "Compiled")
      .def(nb::init<const Graph&>())
      .def("inputs",
           [](const detail::Compiled& graph) {
             nb::list all;
             for (const auto& [name, shape, type, is_read] : graph.inputs())
               all.append(nb::make_tuple(name, shape, type, is_read));
             return all;
           })
      .def("output_shape", &detail::Compiled::output_shape)
      .def("with_loss", &detail::Compiled::with_loss)
      .def("without_dropout", &detail::Compiled::without_dropout)
      .def("backward_pass", &detail::Compiled::backward_pass);
}

}  // namespace manyfit::python
