#include <cmath>

#include <manyfit/detail/class_types.hpp>
#include <manyfit/detail/file_names.hpp>
#include <manyfit/detail/inspect.hpp>
#include <manyfit/detail/layers.hpp>
#include <manyfit/ensemble.hpp>
#include <manyfit/export.hpp>

#include "python/binding/listener.hpp"

namespace manyfit::python {
namespace {

namespace fs = std::filesystem;

/// Every field by its name, as a flat array.
nb::dict to_dict(Prediction prediction) {
  nb::dict fields;
  const auto put = [&](const char* name, auto& values) { fields[name] = to_numpy(std::move(values)); };
  fields["rows"] = prediction.rows;
  put("mean", prediction.mean);
  put("std", prediction.std);
  put("std_model", prediction.std_model);
  put("std_noise", prediction.std_noise);
  put("quantile_levels", prediction.quantile_levels);
  put("quantiles", prediction.quantiles);
  put("label", prediction.label);
  put("entropy", prediction.entropy);
  put("mutual_information", prediction.mutual_information);
  put("lower", prediction.lower);
  put("upper", prediction.upper);
  put("in_set", prediction.in_set);
  put("member_ids", prediction.member_ids);
  put("per_member", prediction.per_member);
  put("per_member_std", prediction.per_member_std);
  return fields;
}

/// All members' learning curves, as the columns of one long table.
nb::dict curves(const Ensemble& model) {
  std::vector<int64_t> positions;
  std::vector<int64_t> ids;
  std::vector<int64_t> epochs;
  std::vector<double> train_losses;
  std::vector<double> valid_losses;
  for (size_t index = 0; index < model.members(); ++index) {
    const MemberRecord member = model.member(index);
    for (const CurvePoint& point : member.curve) {
      positions.push_back(static_cast<int64_t>(index));
      ids.push_back(member.id);
      epochs.push_back(point.epoch);
      train_losses.push_back(point.train_loss);
      valid_losses.push_back(point.valid_loss.value_or(NAN));
    }
  }
  nb::dict columns;
  columns["position"] = to_numpy(std::move(positions));
  columns["id"] = to_numpy(std::move(ids));
  columns["epoch"] = to_numpy(std::move(epochs));
  columns["train_loss"] = to_numpy(std::move(train_losses));
  columns["valid_loss"] = to_numpy(std::move(valid_losses));
  return columns;
}

PredictOptions predict_options(const Options& where, std::optional<double> interval, Listener& listener) {
  return {.interval = interval,
          .devices = where.devices,
          .engine = where.engine,
          .threads = where.threads,
          .notify = listener.notify()};
}

nb::dict predict(const Ensemble& model, const Table& table, const Options& where, std::optional<double> interval,
                 bool per_member, bool logits, bool all_members, std::optional<double> threshold, nb::object notify) {
  Listener listener(std::move(notify));
  PredictOptions options = predict_options(where, interval, listener);
  options.per_member = per_member;
  options.logits = logits;
  options.all_members = all_members;
  options.threshold = threshold;
  return to_dict(listener.run([&] { return model.predict(table, options); }));
}

std::string evaluate(const Ensemble& model, const Table& table, const Options& where, std::optional<double> interval,
                     std::optional<double> threshold, nb::object notify) {
  Listener listener(std::move(notify));
  PredictOptions options = predict_options(where, interval, listener);
  options.threshold = threshold;
  return listener.run([&] { return model.evaluate(table, options).to_json(); });
}

/// As JSON. With a path, it also writes the report.
std::string explain_table(const Ensemble& model, const Table& table, const Options& where,
                          std::vector<std::string> features, std::optional<size_t> rows, std::optional<size_t> shuffles,
                          const std::optional<fs::path>& report, nb::object notify) {
  Listener listener(std::move(notify));
  const ExplainOptions options{.features = std::move(features),
                               .rows = rows,
                               .shuffles = shuffles,
                               .seed = where.seed,
                               .devices = where.devices,
                               .engine = where.engine,
                               .threads = where.threads,
                               .notify = listener.notify(),
                               .should_stop = listener.callbacks().should_stop};
  return listener.run([&] {
    if (report) detail::check_report_name(*report);
    const Explanation explanation = explain(model, table, options);
    if (report) export_model(model, *report, {.explanation = explanation});
    return explanation.to_json();
  });
}

Table read_to_explain(const Ensemble& model, const fs::path& path) {
  return detail::read_with_any_targets(model, {path}, {});
}

Table read_file(const Ensemble& model, const fs::path& path, bool labelled) {
  return labelled ? model.read_labelled({path}) : model.read_unlabelled({path});
}

void export_to(const Ensemble& model, const fs::path& path, const fs::path& model_file, std::optional<double> interval,
               bool uncertainty) {
  export_model(model, path, {.model_file = model_file, .interval = interval, .uncertainty = uncertainty});
}

Ensemble merge_models(const std::vector<Ensemble>& models, std::optional<Table> data, nb::object notify) {
  Listener listener(std::move(notify));
  return listener.run([&] { return merge(models, {.data = std::move(data), .notify = listener.notify()}); });
}

}  // namespace

void bind_ensemble(nb::module_& module) {
  using nb::arg;
  nb::class_<ColumnRecord>(module, "ColumnRecord")
      .def_prop_ro("name", [](const ColumnRecord& column) { return column.summary.name; })
      .def_prop_ro("type", [](const ColumnRecord& column) { return to_string(column.summary.type); })
      .def_ro("role", &ColumnRecord::role);
  nb::class_<Ensemble>(module, "Ensemble")
      .def("predict", &predict, arg("table"), arg("where"), arg("interval").none(), arg("per_member"), arg("logits"),
           arg("all_members"), arg("threshold").none(), arg("notify"))
      .def("evaluate", &evaluate, arg("table"), arg("where"), arg("interval").none(), arg("threshold").none(),
           arg("notify"))
      .def("explain", &explain_table, arg("table"), arg("where"), arg("features"), arg("rows").none(),
           arg("shuffles").none(), arg("report").none(), arg("notify"))
      .def("read_with_any_targets", &read_to_explain, WithoutGil())
      .def("out_of_fold", [](const Ensemble& model) { return to_dict(model.out_of_fold()); })
      .def("read", &read_file, arg("path"), arg("labelled"), WithoutGil())
      .def("save", &Ensemble::save, WithoutGil())
      .def("export", &export_to, arg("path"), arg("model_file"), arg("interval").none(), arg("uncertainty"),
           WithoutGil())
      .def("has_axes", [](const Ensemble& model) { return !detail::layers_of(model).empty(); })
      .def("classifies", [](const Ensemble& model) { return model.task() == Task::classification; })
      .def("targets", &Ensemble::targets)
      .def("classes", &Ensemble::classes)
      .def("thresholds", &Ensemble::thresholds)
      .def("class_types", &detail::class_types)
      .def("with_class_types", &detail::with_class_types, WithoutGil())
      .def("columns", &Ensemble::columns)
      .def("curves", &curves)
      .def("options", &Ensemble::options)
      .def("to_json", &Ensemble::to_json, WithoutGil());
  module.def("load", &load, WithoutGil());
  module.def("merge", &merge_models, arg("models"), arg("data").none(), arg("notify"));
}

}  // namespace manyfit::python
