#include <manyfit/detail/command_line.hpp>
#include <manyfit/detail/options.hpp>
#include <manyfit/detail/own_code.hpp>
#include <manyfit/options.hpp>

#include "python/binding/binding.hpp"

namespace manyfit::python {
namespace {

using detail::OptionDescription;
using detail::OptionType;
using Rows = nb::ndarray<const size_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void add_row_set(Options& options, const Rows& train, const Rows& valid) {
  options.row_sets.push_back(
      {{train.data(), train.data() + train.size()}, {valid.data(), valid.data() + valid.size()}});
}

template <HeldOut Options::*kRows>
void hold_out(Options& options, const Table& table) {
  options.*kRows = table;
}

/// One that may be copied and dropped without the GIL.
std::shared_ptr<nb::object> shared(const nb::object& object) {
  return {new nb::object(object), [](nb::object* own) {
            const nb::gil_scoped_acquire held;
            delete own;
          }};
}

// The library calls these without the GIL. An exception passes through it, since no member has begun to train.

void supply_network(Options& options, const std::string& name, Stack& stack, const nb::object& make) {
  if (make.is_none()) return detail::supply_network(options, name, stack);
  detail::supply_network(options, name, stack, [function = shared(make)](uint64_t seed, int id) {
    const nb::gil_scoped_acquire held;
    const auto values = nb::cast<Floats>((*function)(seed, id));
    return std::vector(values.data(), values.data() + values.size());
  });
}

void supply_loss(Options& options, const std::string& name, const nb::object& trace) {
  detail::supply_loss(options, name, [function = shared(trace)](int outputs, int targets, bool has_labels) {
    const nb::gil_scoped_acquire held;
    return nb::cast<detail::Compiled>((*function)(outputs, targets, has_labels));
  });
}

}  // namespace

void bind_options(nb::module_& module) {
  nb::enum_<OptionType>(module, "OptionType")
      .value("flag", OptionType::flag)
      .value("whole", OptionType::whole)
      .value("number", OptionType::number)
      .value("text", OptionType::text)
      .value("path", OptionType::path)
      .value("widths", OptionType::widths)
      .value("held_out", OptionType::held_out)
      .value("vary", OptionType::vary);
  nb::class_<OptionDescription>(module, "OptionDescription")
      .def_ro("name", &OptionDescription::name)
      .def_ro("help", &OptionDescription::help)
      .def_ro("type", &OptionDescription::type)
      .def_ro("list", &OptionDescription::list)
      .def_ro("per_member", &OptionDescription::per_member)
      .def_ro("has_commas", &OptionDescription::has_commas)
      .def_ro("names_columns", &OptionDescription::names_columns)
      .def_ro("for_sweep", &OptionDescription::for_sweep)
      .def_ro("choices", &OptionDescription::choices);
  module.def("describe_options", &detail::describe_options);
  module.def("split_networks", [](std::string_view text) {
    Options options;
    options.set("network", text);
    return options.network.values();
  });
  module.def("as_flag", &detail::as_flag);
  module.def("option_known_elsewhere_as", &detail::option_known_elsewhere_as);

  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("source", &Options::source)
      .def("set", &Options::set)
      .def("get", &Options::get)
      .def("add_row_set", &add_row_set)
      .def("supply_network", &supply_network, nb::arg(), nb::arg(), nb::arg().none())
      .def("supply_loss", &supply_loss)
      .def("set_valid", &hold_out<&Options::valid>)
      .def("set_test", &hold_out<&Options::test>)
      .def("set_calibration", &hold_out<&Options::calibration>);
}

}  // namespace manyfit::python
