#include "ensemble/model/group_tensors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ensemble/options/metric_names.hpp"
#include "ensemble/tabular/groups/group_features.hpp"
#include "lib/io/json_fields.hpp"

namespace manyfit {
namespace {

constexpr std::string_view kOfGroups = "groups.";
constexpr const char* kLengths = ".lengths";
constexpr const char* kGroupRows = "group_rows";

template <class T>
using Lists = std::map<std::string, std::vector<T>>;

/// Calls `use(name, figure)` for each that a group has of its own. A range that is absent is NaN.
void figures_of_group(auto& model, const auto& use) {
  use("temperature", model.temperature);
  for (auto& column : model.features.columns) {
    if (column.role == Role::ignored || column.type == ColumnType::category) continue;
    use("columns.shift", column.scaling.shift);
    use("columns.scale", column.scaling.scale);
    use("columns.fill", column.fill);
    use("columns.min", column.min);
    use("columns.max", column.max);
    use("columns.channel_span", column.channel_span);
    use("columns.ordinary", column.ordinary);
  }
}

struct FigureWriter {
  Lists<double>& lists;

  void operator()(const char* name, double figure) const { lists[name].push_back(figure); }
  void operator()(const char* name, std::optional<Range> range) const {
    lists[name].insert(lists[name].end(), {range ? range->low : NAN, range ? range->high : NAN});
  }
};

class FigureReader {
 public:
  explicit FigureReader(const Lists<double>& lists) : lists_(lists) {}

  void operator()(const char* name, double& figure) {
    figure = next(name);
    if (!std::isfinite(figure)) refuse("a group's {} is not finite.", name);
  }
  void operator()(const char* name, std::optional<Range>& range) {
    const Range ends{next(name), next(name)};
    range = std::isfinite(ends.high - ends.low) && ends.low <= ends.high ? std::optional(ends) : std::nullopt;
  }

 private:
  double next(const std::string& name) {
    const size_t place = taken_[name]++;
    if (!lists_.contains(name) || place >= lists_.at(name).size()) refuse("a group's {} is too short.", name);
    return lists_.at(name)[place];
  }

  const Lists<double>& lists_;
  std::map<std::string, size_t> taken_;
};

/// What a group's rows lacked, which `predict` warns of.
void put_gaps(const Features& features, Lists<int64_t>& lists) {
  for (const FeatureColumn& column : features.columns) {
    if (column.role != Role::feature) continue;
    lists["features.missing"].push_back(static_cast<int64_t>(column.missing));
    lists["features.lacked_counts"].push_back(std::ssize(column.lacked));
    std::ranges::copy(column.lacked, std::back_inserter(lists["features.lacked"]));
  }
}

void add_gaps(const ModelTensors& tensors, Features& features) {
  const size_t count = std::ranges::count(features.columns, Role::feature, &FeatureColumn::role);
  const std::vector<size_t> missing = tensors.lengths("features.missing", count, features.rows);
  const std::vector<size_t> counts = tensors.lengths("features.lacked_counts", count, UINT32_MAX);
  const std::vector<size_t> lacked =
      tensors.lengths("features.lacked", std::reduce(counts.begin(), counts.end()), UINT32_MAX);
  const size_t* next = lacked.data();
  for (size_t i = 0; FeatureColumn & column : features.columns) {
    if (column.role != Role::feature) continue;
    column.missing = missing[i];
    column.lacked.assign(next, next + counts[i]);
    next += counts[i++];
  }
}

ModelTensors tensors_of_group(const Model& own) {
  ModelTensors tensors = tensors_of(own);
  figures_of_group(own, FigureWriter{tensors.reals});
  put_gaps(own.features, tensors.integers);
  tensors.integers["folds"] = {own.folds};
  tensors.integers["conformal.exact"] = {own.conformal.exact ? 1 : 0};
  for (const auto& [rows, evaluation] : own.evaluations) {
    for (const auto& [metric, value] : evaluation.metrics.named())
      tensors.reals[fmt::format("{}.{}", rows, metric)] = {value};
  }
  return tensors;
}

Model group_from_tensors(const ModelTensors& tensors, const Features& shared, size_t rows) {
  Model own;
  own.features = shared;
  own.features.rows = rows;
  FigureReader reader(tensors.reals);
  figures_of_group(own, [&](const char* name, auto& figure) { reader(name, figure); });
  const auto is_sound = [](const FeatureColumn& column) {
    return column.scaling.scale > 0 && column.min <= column.max;
  };
  require(own.temperature > 0 && std::ranges::all_of(own.features.columns, is_sound),
          "a group's scaling is impossible");
  own.folds = tensors.lengths("folds", 1, UINT32_MAX).front();
  own.conformal.exact = tensors.lengths("conformal.exact", 1, 1).front() == 1;
  add_gaps(tensors, own.features);
  add_calibration(tensors, own);
  for (const char* name : {"train", "valid", "test"}) {
    for (const MetricField& field : kMetricFields) {
      const auto found = tensors.reals.find(fmt::format("{}.{}", name, field.name));
      if (found != tensors.reals.end()) own.evaluations[name].metrics.*field.value = found->second.front();
    }
  }
  return own;
}

template <class T>
void append_lists(const Lists<T>& own, size_t group, size_t groups, Lists<T>& all, Lists<int64_t>& lengths) {
  for (const auto& [name, values] : own) {
    if (values.empty()) continue;
    const std::string full = std::string(kOfGroups) + name;
    all[full].insert(all[full].end(), values.begin(), values.end());
    lengths.try_emplace(full + kLengths, groups).first->second[group] = std::ssize(values);
  }
}

template <class T>
void cut_lists(const ModelTensors& all, Lists<T> ModelTensors::*kind, std::vector<ModelTensors>& each) {
  for (const auto& [name, values] : all.*kind) {
    if (!name.starts_with(kOfGroups) || name.ends_with(kLengths)) continue;
    const std::vector<size_t> lengths = all.lengths(name + kLengths, each.size(), values.size());
    if (std::reduce(lengths.begin(), lengths.end()) != values.size()) refuse("{} does not fit its lengths.", name);
    const T* next = values.data();
    for (size_t group = 0; group < each.size(); next += lengths[group++]) {
      if (lengths[group] > 0) (each[group].*kind)[name.substr(kOfGroups.size())].assign(next, next + lengths[group]);
    }
  }
}

}  // namespace

void put_groups(const Model& whole, ModelTensors& tensors) {
  for (size_t group = 0; group < whole.groups.size(); ++group) {
    tensors.integers[kGroupRows].push_back(static_cast<int64_t>(whole.groups[group].rows));
    if (!whole.groups[group].model) continue;
    const ModelTensors own = tensors_of_group(*whole.groups[group].model);
    append_lists(own.reals, group, whole.groups.size(), tensors.reals, tensors.integers);
    append_lists(own.integers, group, whole.groups.size(), tensors.integers, tensors.integers);
  }
}

void add_groups(const ModelTensors& tensors, Model& whole) {
  if (!whole.features.per_column()) return;
  const Features shared = shared_by_groups(whole.features);
  std::vector<ModelTensors> each(whole.features.groups().size());
  const std::vector<size_t> rows = tensors.lengths(kGroupRows, each.size(), whole.features.rows);
  cut_lists(tensors, &ModelTensors::reals, each);
  cut_lists(tensors, &ModelTensors::integers, each);
  for (size_t group = 0; group < each.size(); ++group) {
    Model::Group& own = whole.groups.emplace_back(Model::Group{rows[group]});
    if (std::ranges::any_of(whole.members_of(group), &MemberState::share))
      own.model = std::make_shared<Model>(group_from_tensors(each[group], shared, own.rows));
  }
}

}  // namespace manyfit
