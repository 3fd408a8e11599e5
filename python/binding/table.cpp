#include <cstdio>

#include <nanobind/stl/tuple.h>

#include <manyfit/detail/array_columns.hpp>
#include <manyfit/detail/parquet.hpp>
#include <manyfit/table.hpp>

#include "python/binding/binding.hpp"

namespace manyfit::python {
namespace {

template <class T>
using Vector = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using Matrix = nb::ndarray<const T, nb::ndim<2>, nb::device::cpu>;

/// The table reads the array where it lies, and keeps it alive.
template <class T>
void add_numbers(Table& table, const std::vector<std::string>& names, const Matrix<T>& values) {
  if (values.shape(1) != names.size()) throw nb::value_error("There must be one name for each column.");
  const auto stride = [&](size_t axis) -> size_t {
    if (values.shape(axis) <= 1) return 1;  // NumPy leaves it arbitrary
    if (values.stride(axis) < 0) throw nb::value_error("The array must not run backwards in memory.");
    return values.stride(axis);
  };
  table.add_columns_view(names,
                         {values.data(), values.shape(0), stride(0), stride(1), std::make_shared<Matrix<T>>(values)});
}

void add_categories(Table& table, std::string name, const Vector<int32_t>& codes,
                    const std::vector<std::string>& labels) {
  table.add_categories(std::move(name), {codes.data(), codes.size()}, labels);
}

void add_dates(Table& table, std::string name, const Vector<double>& seconds) {
  table.add_dates(std::move(name), {seconds.data(), seconds.data() + seconds.size()});
}

std::vector<std::tuple<std::string, nb::object>> notable_guesses(const Table& table) {
  std::vector<std::tuple<std::string, nb::object>> guesses;
  for (const Guess& guess : table.guesses()) {
    if (guess.notable) guesses.emplace_back(guess.column, to_message(guess.text));
  }
  return guesses;
}

Table read(const std::filesystem::path& path, std::vector<std::string> categorical, std::vector<std::string> ignore,
           bool split_files, std::string id) {
  return read_table(path, {.categorical = std::move(categorical),
                           .ignore = std::move(ignore),
                           .split_files = split_files,
                           .id = std::move(id)});
}

int64_t open_with_pyarrow(int descriptor, const int* leaves, size_t leaf_count, int64_t batch_rows, int threads,
                          void* stream, char* error, size_t error_size) {
  const nb::gil_scoped_acquire gil;
  const nb::object rows = nb::module_::import_("manyfit._parquet")
                              .attr("open_stream")(descriptor, std::vector(leaves, leaves + leaf_count), batch_rows,
                                                   threads, reinterpret_cast<uintptr_t>(stream));
  if (nb::isinstance<nb::int_>(rows)) return nb::cast<int64_t>(rows);
  std::snprintf(error, error_size, "%s", nb::str(rows).c_str());
  return -1;
}

}  // namespace

void bind_table(nb::module_& module) {
  using nb::arg;
  detail::open_parquet_with(&open_with_pyarrow);
  nb::class_<Table>(module, "Table")
      .def(nb::init<>())
      .def("add_numbers", &add_numbers<float>, arg("names"), arg("values").noconvert())
      .def("add_numbers", &add_numbers<double>, arg("names"), arg("values").noconvert())
      .def("add_numbers", &add_numbers<uint8_t>, arg("names"), arg("values").noconvert())
      .def("add_categories", &add_categories, WithoutGil())
      .def("add_dates", &add_dates)
      .def_prop_rw("row_shape", &detail::row_shape, &detail::set_row_shape)
      .def("default_targets", &detail::default_targets)
      .def("set_default_targets", &detail::set_default_targets)
      .def("rows", &Table::rows)
      .def("names", &Table::names)
      .def("notable_guesses", &notable_guesses);
  module.def("read_table", &read, WithoutGil());
}

}  // namespace manyfit::python
