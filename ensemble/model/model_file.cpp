#include "ensemble/model/model_file.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ensemble/model/results_json.hpp"
#include "ensemble/model/stored_layers.hpp"
#include "ensemble/model/stored_network.hpp"
#include "ensemble/model/tensors.hpp"
#include "ensemble/options/operations.hpp"
#include "lib/core/fail.hpp"
#include "lib/graph/node.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/safetensors.hpp"
#include "lib/program/lowering/lower.hpp"

namespace manyfit {
namespace {

constexpr int kFormatVersion = 4;
constexpr int kFirstWithGraphs = 3;
constexpr const char* kMetadataKey = "manyfit";
constexpr const char* kCurves = "curves";
constexpr const char* kHeldOut = "held_out";
constexpr std::string_view kEntryPrefix = "metadata.";

// A safetensors header may take 100 MB, and these two keep it below that.
constexpr size_t kLongestEntry = 4'000'000;
constexpr size_t kMostTensors = 20'000;

/// In place of a tensor for each of a stack's parameters.
StackedTensor packed_tensor(const Network& network, size_t stack, size_t members) {
  return {{fmt::format("stack{}.packed", stack), DType::F32, {members, network.parameters()}}, 0, network.parameters()};
}

void model_fields(const auto& stored, auto& model) {
  stored.field("features", model.features);
  stored.field_if(!model.class_types.empty(), "class_types", model.class_types);
  stored.field("options", model.options);
  stored.field_if(!model.layers.empty(), "layers", model.layers);
  stored.field("source", model.source);
  stored.field("recipe", model.recipe);
  stored.field("seed", model.seed);
  stored.field("data_checksum", model.data_checksum);
  stored.field("complete", model.complete);
  stored.field("engine", model.engine);
  stored.field("engine_reason", model.engine_reason);
  stored.field("devices", model.devices);
  stored.field("temperature", model.temperature);
  stored.field("folds", model.folds);
  stored.field("evaluations", model.evaluations);
}

// Writing.

/// The oldest whose readers get the model right. docs/model-file.md lists what needs which.
int version_for(const Model& model) {
  const bool needs_4 = is_one_of(model.leaderboard.metric, {"average_precision", "f1", "balanced_accuracy"});
  const Features& features = model.features;
  if (!features.id.empty() || features.threshold.is_given() || features.log_target() || features.per_column()) return 4;
  const bool has_ranks = features.scale == Scale::ranked;
  return needs_4 || has_ranks ? 4 : kFirstWithGraphs;
}

/// Adds the tensors of the graphs' constants to `constants`, by name.
Json metadata_of(const Model& model, std::map<std::string, std::vector<float>>& constants) {
  Json json{{"format_version", version_for(model)}, {"conformal", {{"exact", model.conformal.exact}}}};
  model_fields(JsonWriter{json}, model);
  if (model.diagnostics) json["diagnostics"] = diagnostics_to_json(*model.diagnostics);
  if (!model.leaderboard.trials.empty()) {
    json["leaderboard"] = model.leaderboard;
    json["sweep_options"] = model.sweep_options;
  }
  for (size_t stack = 0; stack < model.networks.size(); ++stack) {
    StoredGraph stored = stored_graph(model.networks[stack]);
    json["stacks"].push_back(std::move(stored.json));
    if (!stored.constants.empty()) constants[constants_tensor(stack)] = std::move(stored.constants);
  }
  for (const Settings& settings : model.settings) json["settings"].push_back(settings_to_json(settings));
  return json;
}

/// Takes out the entries that are too long for the header, and gives their text by the names of their tensors.
std::map<std::string, std::string> take_long_entries(Json& metadata) {
  std::map<std::string, std::string> entries;
  std::erase_if(metadata.get_ref<Json::object_t&>(), [&](const auto& entry) {
    std::string text = to_text(entry.second);
    if (text.size() <= kLongestEntry) return false;
    entries[std::string(kEntryPrefix) + entry.first] = std::move(text);
    return true;
  });
  return entries;
}

/// For each stack, the tensors that its weights go into.
std::vector<std::vector<StackedTensor>> layout_of(const Model& model, const std::vector<std::vector<size_t>>& stacks) {
  std::vector<std::vector<StackedTensor>> layout(stacks.size());
  size_t tensors = 0;
  for (size_t stack = 0; stack < stacks.size(); ++stack) {
    layout[stack] = tensors_of(model.networks[stack], stack, stacks[stack].size());
    tensors += layout[stack].size();
    if (tensors > kMostTensors) layout[stack] = {packed_tensor(model.networks[stack], stack, stacks[stack].size())};
  }
  return layout;
}

// Reading. Nothing is trusted.

template <class T>
std::vector<T> read_flat(const SafetensorsReader& file, const TensorInfo& tensor) {
  require(tensor.dtype == kDTypeOf<T> && tensor.shape.size() == 1,
          fmt::format("the tensor {} has the wrong type or shape", excerpt(tensor.name)));
  return file.read<T>(tensor.name, tensor.shape);
}

void restore_long_entries(const SafetensorsReader& file, Json& metadata) {
  for (const TensorInfo& tensor : file.tensors()) {
    if (!tensor.name.starts_with(kEntryPrefix)) continue;
    const std::vector<char> text = read_flat<char>(file, tensor);
    metadata[tensor.name.substr(kEntryPrefix.size())] = parse_untrusted({text.data(), text.size()});
  }
}

ModelTensors read_figures(const SafetensorsReader& file) {
  ModelTensors tensors;
  for (const TensorInfo& tensor : file.tensors()) {
    if (tensor.shape.size() != 1) continue;
    if (tensor.dtype == DType::F64) tensors.reals[tensor.name] = read_flat<double>(file, tensor);
    if (tensor.dtype == DType::I64) tensors.integers[tensor.name] = read_flat<int64_t>(file, tensor);
  }
  return tensors;
}

void check_network(const Network& network, const Features& features) {
  const auto row_of = [](size_t width) { return graph::Shape{graph::kRows, static_cast<int64_t>(width)}; };
  const std::optional<graph::Tensor>& output = network.computation().output;
  bool fits = network.parameters() > 0 && static_cast<size_t>(network.inputs()) == features.inputs() && output &&
              output->shape() == row_of(features.outputs());
  for (const auto& [variable, holder, offset, size] : network.places()) {
    fits &= holder != Network::Holder::x ||
            (variable->shape == row_of(features.inputs()) && variable->type == graph::Type::real);
    require(!is_one_of(variable->name, {"packed", "share", "id"}),
            "a variable has a name that the files keep for themselves");
  }
  if (!fits)
    refuse("a network does not fit the columns: it needs parameters, and an output of {} values from one input of {}.",
           features.outputs(), features.inputs());
  require(predicts_row_by_row(network), "a network's output for a row depends on more than that row");
}

void read_networks(const SafetensorsReader& file, const Json& stacks, int64_t version, Model& model) {
  for (const Json& stack : stacks) {
    const TensorInfo* constants = file.find(constants_tensor(model.networks.size()));
    model.networks.push_back(version < kFirstWithGraphs
                                 ? network_from_layers(stack)
                                 : network_from_graph(stack, constants != nullptr ? read_flat<float>(file, *constants)
                                                                                  : std::vector<float>()));
    check_network(model.networks.back(), model.features);
  }
}

Model model_from_json(const Json& json) {
  Model model;
  model_fields(JsonReader{json}, model);
  add_newer_options(model.options);
  require(model.class_types.empty() || model.class_types.size() == model.features.targets.size(),
          "the classes' types do not fit the targets");
  require(model.temperature > 0, "the temperature is not above 0");
  json.at("conformal").at("exact").get_to(model.conformal.exact);

  for (const Json& settings : json.at("settings")) model.settings.push_back(settings_from_json(settings));
  if (json.contains("diagnostics")) {
    model.diagnostics = diagnostics_from_json(json.at("diagnostics"), model.features);
    require(model.evaluations.contains(model.diagnostics->scored_on), "the diagnostics are of rows without metrics");
  }
  if (json.contains("leaderboard")) {
    json.at("leaderboard").get_to(model.leaderboard);
    json.at("sweep_options").get_to(model.sweep_options);
    require(!model.leaderboard.trials.empty(), "the leaderboard has no trials");
  }
  return model;
}

void read_curves(const SafetensorsReader& file, const ModelTensors& tensors, Model& model) {
  const std::vector<size_t> points =
      tensors.lengths(tensor::kCurvePoints, model.members.size(), LearningCurve::kMostPoints);
  const size_t total = std::reduce(points.begin(), points.end());
  const TensorInfo* tensor = file.find(kCurves);
  require(
      tensor != nullptr && tensor->dtype == DType::F32 && tensor->shape == std::vector{total, LearningCurve::kColumns},
      "the learning curves do not fit the members");
  const std::vector<float> values = file.read<float>(kCurves, tensor->shape);
  auto next = values.begin();
  for (size_t i = 0; i < points.size(); ++i) {
    LearningCurve& curve = model.members[i].curve = LearningCurve(points[i]);
    next = std::ranges::copy_n(next, std::ssize(curve.values()), curve.values().begin()).in;
    require(curve.is_sound(), "a learning curve is impossible");
  }
}

void read_held_out(const SafetensorsReader& file, const ModelTensors& tensors, Model& model) {
  const TensorInfo* tensor = file.find(kHeldOut);
  if (tensor == nullptr && !tensors.integers.contains(tensor::kHeldOutValues)) return;
  require(tensor != nullptr && tensor->dtype == DType::F32 && tensor->shape.size() == 1,
          "it lacks the members' held-out values");
  const size_t total = tensor->shape.front();
  const std::vector<size_t> lengths = tensors.lengths(tensor::kHeldOutValues, model.members.size(), total);
  size_t first = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    MemberState& member = model.members[i];
    require(lengths[i] <= (member.share > 0 ? total - first : 0), "the held-out values do not fit the members");
    member.stand_ins.resize(lengths[i]);
    file.read(kHeldOut, first, std::span(member.stand_ins));
    first += lengths[i];
  }
  require(first == total, "the held-out values do not fit the members");
}

Model read_all_but_weights(const SafetensorsReader& file, const std::string& name) {
  const auto text = file.metadata().find(kMetadataKey);
  if (file.metadata().contains(kCheckpointKey))
    refuse("{} is a checkpoint, not a model. Train with ⟦checkpoint⟧ and ⟦resume⟧ to go on from it.", name);
  if (file.metadata().contains(kStackKey))
    refuse("{} is a Stack, not a model of a table. In Python manyfit.load opens it, and in C++ Stack::load.", name);
  if (text == file.metadata().end()) {
    refuse("{} is a safetensors file, but not a manyfit model. `manyfit train` makes one.", name);
  }
  int64_t version = 0;
  try {
    Json json = parse_untrusted(text->second);
    json.at("format_version").get_to(version);
    require(version >= 1, "its format version is not a known one");
    if (version <= kFormatVersion) {
      restore_long_entries(file, json);
      Model model = model_from_json(json);
      read_networks(file, json.at("stacks"), version, model);
      const ModelTensors tensors = version == 1 ? tensors_of_version_1(json) : read_figures(file);
      add_tensors(tensors, model);
      read_curves(file, tensors, model);
      read_held_out(file, tensors, model);
      return model;
    }
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    refuse("{} is damaged: {} Restore it from a copy, or train again.", name, error.what());
  }
  refuse("{} has format version {}, and this manyfit reads up to version {}. Upgrade manyfit.", name, version,
         kFormatVersion);
}

}  // namespace

void save_model(const Model& model, const std::filesystem::path& path) {
  const auto stacks = model.stacks();
  const auto layout = layout_of(model, stacks);
  const ModelTensors tensors = tensors_of(model);
  std::map<std::string, std::vector<float>> constants;
  Json metadata = metadata_of(model, constants);
  const auto long_entries = take_long_entries(metadata);
  size_t points = 0;
  size_t held_out = 0;
  for (const MemberState& member : model.members) {
    points += member.curve.size();
    if (!member.weights.empty()) held_out += member.stand_ins.size();
  }

  // The widest types come first, since readers that map the file need each tensor aligned to its type.
  std::vector<TensorInfo> declared;
  declared.reserve(tensors.reals.size() + tensors.integers.size());
  for (const auto& [name, values] : tensors.reals) declared.push_back({name, DType::F64, {values.size()}});
  for (const auto& [name, values] : tensors.integers) declared.push_back({name, DType::I64, {values.size()}});
  for (const auto& of_stack : layout) {
    for (const StackedTensor& tensor : of_stack) declared.push_back(tensor.info);
  }
  for (const auto& [name, values] : constants) declared.push_back({name, DType::F32, {values.size()}});
  declared.push_back({kCurves, DType::F32, {points, LearningCurve::kColumns}});
  if (held_out > 0) declared.push_back({kHeldOut, DType::F32, {held_out}});
  for (const auto& [name, text] : long_entries) declared.push_back({name, DType::U8, {text.size()}});

  SafetensorsWriter file(path, declared, {{kMetadataKey, to_text(metadata)}});
  for (const auto& [name, values] : tensors.reals) file.append(values);
  for (const auto& [name, values] : tensors.integers) file.append(values);
  for (size_t stack = 0; stack < stacks.size(); ++stack) {
    for (const StackedTensor& tensor : layout[stack]) {
      for (const size_t member : stacks[stack]) {
        file.append(std::span(model.members[member].weights).subspan(tensor.offset, tensor.length));
      }
    }
  }
  for (const auto& [name, values] : constants) file.append(values);
  for (const MemberState& member : model.members) file.append(member.curve.values());
  for (const MemberState& member : model.members) {
    if (!member.weights.empty()) file.append(member.stand_ins);
  }
  for (const auto& [name, text] : long_entries) file.append(text);
  file.commit();
}

Model load_model(const std::filesystem::path& path) {
  const SafetensorsReader file(path);
  Model model = read_all_but_weights(file, path.string());

  std::vector<std::vector<MemberState*>> stacks(model.networks.size());
  for (MemberState& member : model.members) {
    if (member.share > 0) stacks[member.network].push_back(&member);
  }
  for (size_t stack = 0; stack < stacks.size(); ++stack) {
    std::vector tensors{packed_tensor(model.networks[stack], stack, stacks[stack].size())};
    if (file.find(tensors.front().info.name) == nullptr)
      tensors = tensors_of(model.networks[stack], stack, stacks[stack].size());
    for (const StackedTensor& tensor : tensors) file.expect(tensor.info.name, DType::F32, tensor.info.shape);
    for (size_t row = 0; MemberState * member : stacks[stack]) {
      member->weights.resize(model.networks[stack].parameters());
      for (const StackedTensor& tensor : tensors) {
        file.read(tensor.info.name, row * tensor.length,
                  std::span(member->weights).subspan(tensor.offset, tensor.length));
      }
      if (!std::ranges::all_of(member->weights, [](float weight) { return std::isfinite(weight); })) {
        refuse("{} is damaged: member {} has weights that are not finite.", path.string(), member->id);
      }
      ++row;
    }
  }
  model.drop_unused();
  return model;
}

}  // namespace manyfit
