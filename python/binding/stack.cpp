#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <manyfit/detail/gpu_passes.hpp>
#include <manyfit/detail/options.hpp>
#include <manyfit/detail/stack.hpp>

#include "python/binding/gpu_array.hpp"
#include "python/binding/listener.hpp"

namespace manyfit::python {
namespace {

using detail::Compiled;
using detail::GpuArray;
using detail::GpuPasses;
using detail::HostPass;
using detail::Reach;
using detail::StackAccess;
using Result = nb::ndarray<nb::numpy, float>;
/// For the library to fill.
using Out = nb::ndarray<float, nb::c_contig, nb::device::cpu>;
/// Each pattern, with its settings.
using Groups = std::vector<std::pair<std::string, Options>>;
using Bytes = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;
/// Floats come first, so that any other type is converted to those.
using Input = std::variant<Floats, Bytes>;
/// By name: the values, and the rows of each member if they have their own.
using Data = std::map<std::string, std::pair<std::variant<GpuArray, Input>, std::vector<size_t>>>;

struct HeldTape {
  std::shared_ptr<Tape> tape;
};

std::span<float> span_of(const Out& array) { return {array.data(), array.size()}; }

template <class T>
std::vector<std::span<T>> spans_of(const auto& arrays) {
  std::vector<std::span<T>> spans;
  spans.reserve(arrays.size());
  for (const auto& array : arrays) spans.emplace_back(array.data(), array.size());
  return spans;
}

ArrayView view_of(const Floats& array) {
  return {{array.data(), array.size()}, {array.shape_ptr(), array.shape_ptr() + array.ndim()}};
}

ArrayView view_of(const Input& input) {
  const Bytes* array = std::get_if<Bytes>(&input);
  if (array == nullptr) return view_of(std::get<Floats>(input));
  return {.shape = {array->shape_ptr(), array->shape_ptr() + array->ndim()}, .bytes = {array->data(), array->size()}};
}

/// It may wait for a GPU.
NamedArrays views_of(const Data& data) {
  NamedArrays views;
  for (const auto& [name, own] : data) {
    const GpuArray* on_gpu = std::get_if<GpuArray>(&own.first);
    views[name] = on_gpu != nullptr ? ready_view_of(*on_gpu) : view_of(std::get<Input>(own.first));
    views[name].lengths = own.second;
  }
  return views;
}

Result result_of(const auto& work) {
  Array array = without_gil(work);
  return to_numpy(std::move(array.values), array.shape);
}

/// [members, stride], without a copy.
Result shared(const detail::SharedVectors& vectors, size_t members) {
  using Owner = std::shared_ptr<void>;
  const nb::capsule owner(new Owner(vectors.owner), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  return {vectors.first, {members, vectors.stride}, owner};
}

/// The options that a stack shares with training come as `Options`, so that they are spelled in the same way.
StackOptions options_for(const Options& options, const Groups& groups) {
  StackOptions own = detail::stack_options(options);
  for (const auto& [pattern, settings] : groups)
    own.parameter_groups.push_back({pattern, settings.lr, settings.weight_decay});
  return own;
}

Stack make_perceptrons(const Options& options, const Groups& groups, int inputs, int outputs,
                       const std::string& output_activation) {
  StackOptions own = options_for(options, groups);
  own.inputs = inputs;
  own.outputs = outputs;
  own.output_activation = output_activation;
  return Stack(own);
}

/// Of `options` it takes those that training has too.
nb::dict fit(Stack& stack, const Data& data, const Data& valid, const Options& options, int64_t steps, int64_t every,
             bool drop_last, nb::object notify, nb::object progress) {
  const auto given = [](const auto& setting, auto& to) { to = setting ? setting[0] : to; };
  FitOptions own{.steps = steps,
                 .no_shuffle = options.no_shuffle,
                 .drop_last = drop_last,
                 .row_sets = options.row_sets,
                 .valid = without_gil([&] { return views_of(valid); }),
                 .every = every,
                 .time_limit = options.time_limit,
                 .checkpoint = options.checkpoint,
                 .resume = options.resume};
  own.checkpoint_every = options.checkpoint_every.value_or(own.checkpoint_every);
  given(options.epochs, own.epochs);
  given(options.batch_size, own.batch_size);
  given(options.schedule, own.schedule);
  given(options.warmup, own.warmup);
  given(options.patience, own.patience);
  const NamedArrays arrays = without_gil([&] { return views_of(data); });
  Listener listener(std::move(notify), std::move(progress));
  FitHistory history = listener.run([&] { return stack.fit(arrays, own, listener.callbacks()); });

  nb::dict result;
  result["step"] = to_numpy(std::move(history.step));
  result["loss"] = to_numpy(std::move(history.loss.values), history.loss.shape);
  for (auto& [name, array] : history.values) result[to_message(name)] = to_numpy(std::move(array.values), array.shape);
  return result;
}

void bind_values(nb::class_<Stack>& stack) {
  stack.def("members", &Stack::members)
      .def("layers", &Stack::layers)
      .def("select", &Stack::select, WithoutGil())
      .def("variables",
           [](Stack& own) {
             nb::list all;
             for (const auto& [name, shape, is_trained, offset] : StackAccess(own).variables())
               all.append(nb::make_tuple(name, shape, is_trained, offset));
             return all;
           })
      .def("get", [](Stack& own, const std::string& name) { return result_of([&] { return own.get(name); }); })
      .def("latest",
           [](Stack& own, const std::string& name) { return result_of([&] { return StackAccess(own).latest(name); }); })
      .def("gradient",
           [](Stack& own, const std::string& name) { return result_of([&] { return own.gradient(name); }); })
      .def("set", [](Stack& own, const std::string& name,
                     const Floats& values) { without_gil([&] { own.set(name, view_of(values)); }); })
      .def("set_latest", [](Stack& own, const std::string& name,
                            const Floats& values) { StackAccess(own).set_latest(name, view_of(values)); })
      .def("share_weights", [](Stack& own) { return shared(StackAccess(own).share_weights(), own.members()); })
      .def("start_with", [](Stack& own, const std::string& name,
                            const Floats& values) { StackAccess(own).start_with(name, view_of(values)); })
      .def("set_lr", [](Stack& own, const Options& options) { own.set_lr(options.lr); });
}

void bind_passes(nb::class_<Stack>& stack) {
  using nb::arg;
  stack
      .def(
          "predict",
          [](Stack& own, const Compiled& graph, const Input& x, std::optional<size_t> member) {
            return result_of([&] { return StackAccess(own).predict({graph, view_of(x)}, member); });
          },
          arg(), arg(), arg().none())
      .def("forward",
           [](Stack& own, const Compiled& graph, const Floats& x, const Out& outputs) {
             HostPass pass{{graph, view_of(x)}};
             without_gil([&] { StackAccess(own).forward(pass, span_of(outputs)); });
           })
      .def("backward",
           [](Stack& own, const Compiled& graph, const Floats& x, const Floats& gradient, const Out& by_x, bool adds) {
             without_gil([&] {
               StackAccess(own).backward({{graph, view_of(x)}}, view_of(gradient), {span_of(by_x), adds});
             });
           })
      .def("forward_lent",
           [](Stack& own, const std::vector<Floats>& weights, const Compiled& graph, const Floats& x, int64_t step,
              Reach reach, const Out& outputs) {
             HostPass pass{{graph, view_of(x), step}, reach, spans_of<const float>(weights)};
             without_gil([&] { StackAccess(own).forward(pass, span_of(outputs)); });
             return HeldTape{std::move(pass.tape)};
           })
      .def(
          "backward_lent",
          [](Stack& own, const std::vector<Floats>& weights, const Compiled& graph, const Floats& x, int64_t step,
             Reach reach, HeldTape& held, const Floats& gradient, const Out& by_x, const std::vector<Out>& by_weights) {
            // Like autograd's saved tensors, the tape goes after its first use.
            const HostPass pass{{graph, view_of(x), step}, reach, spans_of<const float>(weights), std::move(held.tape)};
            without_gil([&] {
              StackAccess(own).backward(pass, view_of(gradient), {span_of(by_x), false, spans_of<float>(by_weights)});
            });
          })
      .def("evaluate",
           [](Stack& own, const Data& data) { return without_gil([&] { return own.evaluate(views_of(data)); }); })
      .def("zero_grad", &Stack::zero_grad, WithoutGil())
      .def("step", &Stack::step, WithoutGil())
      .def("fit", &fit, arg(), arg(), arg(), arg(), arg(), arg(), arg(), arg().none());
}

void bind_gpu_passes(nb::class_<Stack>& stack) {
  using nb::arg;
  using On = const GpuArray&;
  stack
      .def(
          "predict_on_gpu",
          [](Stack& own, const Compiled& graph, On x, std::optional<size_t> member) {
            return GpuPasses(own).predict({graph, ready_view_of(x)}, member);
          },
          arg(), arg(), arg().none(), WithoutGil())
      .def(
          "forward_on_gpu",
          [](Stack& own, const Compiled& graph, On x) {
            return GpuPasses(own).forward({graph, ready_view_of(x)});
          },
          WithoutGil())
      .def(
          "backward_on_gpu",
          [](Stack& own, const Compiled& graph, On x, On gradient, bool adds) {
            return GpuPasses(own).backward({graph, ready_view_of(x)}, ready_view_of(gradient), adds);
          },
          WithoutGil())
      .def(
          "forward_with",
          [](Stack& own, On weights, const Compiled& graph, On x, int64_t step) {
            return GpuPasses(own).forward_with(ready_view_of(weights), {graph, ready_view_of(x), step});
          },
          WithoutGil())
      .def(
          "backward_with",
          [](Stack& own, On weights, const Compiled& graph, On x, int64_t step, On gradient, bool to_inputs) {
            return GpuPasses(own).backward_with(ready_view_of(weights), {graph, ready_view_of(x), step},
                                                ready_view_of(gradient), to_inputs);
          },
          WithoutGil());
}

void bind_graphs(nb::class_<Stack>& stack) {
  using Part = std::tuple<std::string, graph::Shape, graph::Type>;
  stack.def("network", [](Stack& own) { return StackAccess(own).network(); })
      .def("losses", [](Stack& own) { return StackAccess(own).losses(); })
      .def("set_network", [](Stack& own, const Compiled& network) { StackAccess(own).set_network(network); })
      .def("set_training_network",
           [](Stack& own, const Compiled& network) { StackAccess(own).set_training_network(network); })
      .def("set_losses", [](Stack& own, const detail::Losses& training,
                            const detail::Losses& validation) { StackAccess(own).set_losses(training, validation); })
      .def_prop_rw(
          "notes", [](Stack& own) { return StackAccess(own).notes(); },
          [](Stack& own, const std::string& notes) { StackAccess(own).notes() = notes; })
      .def("program", &Stack::program)
      .def("fitted_on", [](Stack& own) { return StackAccess(own).fitted_on(); })
      .def("save", &Stack::save, WithoutGil())
      .def(
          "export_onnx",
          [](Stack& own, const std::filesystem::path& path, const std::vector<Part>& outputs) {
            std::vector<detail::OutputPart> parts;
            parts.reserve(outputs.size());
            for (const auto& [name, shape, type] : outputs) parts.push_back({name, shape, type});
            StackAccess(own).export_onnx(path, parts);
          },
          WithoutGil());
}

}  // namespace

void bind_stack(nb::module_& module) {
  nb::class_<HeldTape>(module, "Tape");
  nb::enum_<Reach>(module, "Reach")
      .value("none", Reach::none)
      .value("weights", Reach::weights)
      .value("inputs", Reach::inputs);
  // The package lets one thread in at a time.
  nb::class_<Stack> stack(module, "Stack");
  bind_values(stack);
  bind_passes(stack);
  bind_gpu_passes(stack);
  bind_graphs(stack);
  module.def("make_perceptrons", &make_perceptrons, WithoutGil());
  module.def(
      "make_stack",
      [](const graph::Graph& variables, const Options& options, const Groups& groups) {
        return StackAccess::make(variables, options_for(options, groups));
      },
      WithoutGil());
  module.def(
      "load_stack",
      [](const std::filesystem::path& path, const Options& where) {
        return Stack::load(path, detail::stack_options(where));
      },
      WithoutGil());
  module.def("is_stack_file", &StackAccess::is_stack_file, WithoutGil());
}

}  // namespace manyfit::python
