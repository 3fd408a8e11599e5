// The model as arrays for NumPy. docs/export.md lists them.
#include <fmt/format.h>

#include "ensemble/export/formats.hpp"
#include "ensemble/export/portable/warp_layers.hpp"
#include "ensemble/model/model.hpp"
#include "ensemble/model/results_json.hpp"
#include "ensemble/model/stored_layers.hpp"
#include "ensemble/model/stored_network.hpp"
#include "ensemble/tabular/features/ranges.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/numpy/npz_writer.hpp"

namespace manyfit {
namespace {

using Columns = std::vector<const FeatureColumn*>;

/// Adds each column's name, shift and scale.
void add_scaling(const std::string& prefix, const Columns& columns, NpzWriter& npz) {
  std::vector<std::string> names;
  std::vector<double> shifts;
  std::vector<double> scales;
  for (const FeatureColumn* column : columns) {
    names.push_back(column->name);
    shifts.push_back(column->scaling.shift);
    scales.push_back(column->scaling.scale);
  }
  npz.add(prefix + "names", names);
  npz.add(prefix + "shift", shifts);
  npz.add(prefix + "scale", scales);
}

void add_numbers(const std::string& prefix, const Features& features, NpzWriter& npz) {
  Columns numbers;
  std::vector<double> fills;
  std::vector<double> lows;
  std::vector<double> highs;
  for (const FeatureColumn& column : features.columns) {
    if (column.inputs().numbers == 0) continue;
    numbers.push_back(&column);
    fills.push_back(column.fill);
    lows.push_back(allowed_range(column).low);
    highs.push_back(allowed_range(column).high);
  }
  add_scaling(prefix + "input.", numbers, npz);
  npz.add(prefix + "input.fill", fills);
  npz.add(prefix + "input.low", lows);
  npz.add(prefix + "input.high", highs);
  if (const auto offset = features.offset_column())
    npz.add(prefix + "offset.shift", features.columns[*offset].scaling.shift);
}

void add_targets(const std::string& prefix, const Model& model, NpzWriter& npz) {
  Columns targets;
  std::vector<std::string> classes;
  for (size_t i = 0; i < model.features.targets.size(); ++i) {
    targets.push_back(&model.features.target(i));
    std::ranges::copy(model.features.classes(i), std::back_inserter(classes));
  }
  add_scaling(prefix + "target.", targets, npz);
  if (!model.thresholds.empty()) npz.add(prefix + "thresholds", model.thresholds);
  if (classes.empty()) return npz.add(prefix + "noise", model.noise);
  npz.add(prefix + "classes", classes);
  npz.add(prefix + "temperature", model.temperature);
  npz.add(prefix + "logit_shifts",
          model.logit_shifts.empty() ? std::vector<double>(model.features.outputs()) : model.logit_shifts);
}

void add_stack(const Model& model, size_t stack, const std::vector<size_t>& members, NpzWriter& npz) {
  for (const StackedTensor& tensor : tensors_of(model.networks[stack], stack, members.size())) {
    const auto pieces = collect<std::span<const float>>(members, [&](const size_t member) {
      return std::span(&model.members[member].weights[tensor.offset], tensor.length);
    });
    npz.add(tensor.info.name, tensor.info.shape, pieces);
  }
  std::vector<double> shares;
  std::vector<int64_t> ids;
  for (const size_t member : members) {
    shares.push_back(model.members[member].share);
    ids.push_back(model.members[member].id);
  }
  npz.add(fmt::format("stack{}.share", stack), shares);
  npz.add(fmt::format("stack{}.id", stack), ids);
  if (model.groups.empty()) return;
  npz.add(fmt::format("stack{}.group", stack),
          collect<int64_t>(members, [&](size_t member) { return model.members[member].group; }));
}

void add_figures(const std::string& prefix, const Model& model, NpzWriter& npz) {
  add_numbers(prefix, model.features, npz);
  add_targets(prefix, model, npz);
}

}  // namespace

void write_npz(const Export& what, detail::AtomicFile& file) {
  const std::optional<Model> unwarped = with_warps_as_layers(what.model);
  const Model& model = unwarped ? *unwarped : what.model;
  NpzWriter npz(file);
  Json metadata{{"features", model.features}};
  std::map<std::string, std::vector<float>> constants;
  for (size_t stack = 0; stack < model.networks.size(); ++stack) {
    std::optional<Json> description = layers_of(model.networks[stack]);
    if (!description) {
      StoredGraph stored = stored_graph(model.networks[stack].for_prediction());
      description.emplace(std::move(stored.json));
      if (!stored.constants.empty()) constants[constants_tensor(stack)] = std::move(stored.constants);
    }
    metadata["stacks"].push_back(*description);
  }
  npz.add("metadata", to_text(metadata));
  for (const auto& [name, values] : constants) npz.add(name, {values.size()}, std::vector{std::span(values)});
  if (model.groups.empty()) add_figures("", model, npz);
  for (const size_t group : model.predicting_groups())
    add_figures(fmt::format("group{}.", group), *model.groups[group].model, npz);
  for (size_t stack = 0; const std::vector<size_t>& members : model.stacks()) add_stack(model, stack++, members, npz);
  npz.finish();
}

}  // namespace manyfit
