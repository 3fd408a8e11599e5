#include "ensemble/model/model_file.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ensemble/model/stored_network.hpp"
#include "ensemble/model/untrusted_json.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/safetensors.hpp"

namespace manyfit {
namespace {

constexpr int kFormatVersion = 1;
constexpr const char* kMetadataKey = "manyfit";
constexpr const char* kCurves = "curves";

// Writing the metadata.

/// One array for each field, which keeps the header of a large population small.
Json members_to_json(const std::vector<TrainedMember>& members) {
  Json json;
  for (const TrainedMember& member : members) {
    json["id"].push_back(member.id);
    json["status"].push_back(name_of(member.status));
    json["settings"].push_back(member.settings);
    json["stack"].push_back(member.weights.empty() ? Json() : Json(member.network));
    json["epochs"].push_back(member.epochs);
    json["best_epoch"].push_back(or_null(member.best_epoch));
    json["train_loss"].push_back(or_null(member.train_loss));
    json["valid_loss"].push_back(or_null(member.valid_loss));
    json["valid_rows"].push_back(member.valid_rows);
    json["share"].push_back(member.share);
    json["curve_points"].push_back(member.curve.size());
  }
  return json;
}

std::string metadata_of(const Model& model) {
  Json json{{"format_version", kFormatVersion},
            {"features", model.features},
            {"options", model.options},
            {"source", model.source},
            {"recipe", model.recipe},
            {"seed", model.seed},
            {"data_checksum", model.data_checksum},
            {"complete", model.complete},
            {"engine", model.engine},
            {"engine_reason", model.engine_reason},
            {"devices", model.devices},
            {"noise", model.noise},
            {"temperature", model.temperature},
            {"conformal", {{"exact", model.conformal.exact}, {"scores", model.conformal.scores}}},
            {"folds", model.folds},
            {"evaluations", model.evaluations}};
  if (model.diagnostics) json["diagnostics"] = diagnostics_to_json(*model.diagnostics);
  if (!model.leaderboard.trials.empty()) {
    json["leaderboard"] = model.leaderboard;
    json["sweep_options"] = model.sweep_options;
  }
  json["members"] = members_to_json(model.members);
  for (const Network& network : model.networks) json["stacks"].push_back(network_to_json(network));
  for (const Settings& settings : model.settings) json["settings"].push_back(settings_to_json(settings));
  return to_text(json);
}

// Reading it. Nothing is trusted.

Network read_network(const Json& json, const Features& features) {
  Network network = network_from_json(json);
  require(!network.layers().empty() && static_cast<size_t>(network.inputs()) == features.inputs() &&
              static_cast<size_t>(network.outputs()) == features.outputs(),
          "a network does not fit the columns");
  return network;
}

void read_uncertainty(const Json& json, Model& model) {
  const size_t targets = model.features.targets.size();
  json.at("noise").get_to(model.noise);
  require(model.noise.size() == (model.features.task == Task::regression ? targets : 0),
          "the noise does not fit the targets");
  require(std::ranges::all_of(model.noise, [](double noise) { return noise >= 0; }), "the noise is negative");
  json.at("temperature").get_to(model.temperature);
  require(model.temperature > 0, "the temperature is not above 0");
  json.at("conformal").at("exact").get_to(model.conformal.exact);
  json.at("conformal").at("scores").get_to(model.conformal.scores);
  const auto& scores = model.conformal.scores;
  require((scores.empty() || scores.size() == targets) && std::ranges::all_of(scores, std::ranges::is_sorted),
          "the conformal scores do not fit the targets");
}

void read_members(const Json& json, Model& model) {
  double shares = 0;
  for (size_t i = 0; i < json.at("id").size(); ++i) {
    const auto field = [&](const char* name) -> const Json& { return json.at(name).at(i); };
    const auto stack = unless_null<uint32_t>(field("stack"));
    const TrainedMember member{.id = count_from<int>(field("id")),
                               .status = parse_choice<Status>("a status", field("status").get<std::string>()),
                               .settings = count_from<uint32_t>(field("settings")),
                               .network = stack.value_or(0),
                               .epochs = count_from<int>(field("epochs")),
                               .valid_rows = count_from<uint32_t>(field("valid_rows")),
                               .best_epoch = unless_null<int>(field("best_epoch")),
                               .train_loss = unless_null<double>(field("train_loss")),
                               .valid_loss = unless_null<double>(field("valid_loss")),
                               .share = field("share").get<double>()};
    require(i == 0 || member.id > model.members.back().id, "the members are not in the order of their ids");
    require(member.settings < model.settings.size() && member.network < model.networks.size(),
            "a member refers to something that the file lacks");
    require(stack ? member.share > 0 : member.share == 0, "a member's share does not agree with its weights");
    shares += member.share;
    model.members.push_back(member);
  }
  require(std::abs(shares - 1) < 1e-6, "the members' shares do not add up to 1");
}

Model model_from_json(const Json& json) {
  Model model;
  json.at("features").get_to(model.features);
  json.at("options").get_to(model.options);
  json.at("source").get_to(model.source);
  json.at("recipe").get_to(model.recipe);
  json.at("seed").get_to(model.seed);
  model.data_checksum = count_from<uint32_t>(json.at("data_checksum"));
  json.at("complete").get_to(model.complete);
  json.at("engine").get_to(model.engine);
  json.at("engine_reason").get_to(model.engine_reason);
  json.at("devices").get_to(model.devices);
  read_uncertainty(json, model);

  for (const Json& stack : json.at("stacks")) model.networks.push_back(read_network(stack, model.features));
  for (const Json& settings : json.at("settings")) model.settings.push_back(settings_from_json(settings));
  read_members(json.at("members"), model);
  json.at("evaluations").get_to(model.evaluations);
  if (json.contains("diagnostics")) {
    model.diagnostics = diagnostics_from_json(json.at("diagnostics"), model.features);
    require(model.evaluations.contains(model.diagnostics->scored_on), "the diagnostics are of rows without metrics");
  }
  json.at("folds").get_to(model.folds);
  if (json.contains("leaderboard")) {
    json.at("leaderboard").get_to(model.leaderboard);
    json.at("sweep_options").get_to(model.sweep_options);
    const size_t trials = model.leaderboard.trials.size();
    require(trials > 0 && model.members.size() % trials == 0, "the trials do not fit the members");
  }
  return model;
}

void read_curves(const SafetensorsReader& file, const Json& lengths, Model& model) {
  std::vector<size_t> points;
  for (size_t i = 0; i < model.members.size(); ++i) {
    points.push_back(count_from<size_t>(lengths.at(i)));
    require(points.back() <= LearningCurve::kMostPoints, "a learning curve is too long");
  }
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

Model read_all_but_weights(const SafetensorsReader& file, const std::string& name) {
  const auto text = file.metadata().find(kMetadataKey);
  if (file.metadata().contains(kCheckpointKey))
    refuse("{} is a checkpoint, not a model. Train with --checkpoint and --resume to go on from it.", name);
  if (text == file.metadata().end()) {
    refuse("{} is a safetensors file, but not a manyfit model. `manyfit train` makes one.", name);
  }
  int64_t version = 0;
  try {
    check_depth(text->second);
    const Json json = Json::parse(text->second);
    json.at("format_version").get_to(version);
    require(version >= 1, "its format version is not a known one");
    if (version <= kFormatVersion) {
      Model model = model_from_json(json);
      read_curves(file, json.at("members").at("curve_points"), model);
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
  std::vector<TensorInfo> declared;
  for (size_t stack = 0; stack < stacks.size(); ++stack) {
    for (const StackedTensor& tensor : tensors_of(model.networks[stack], stack, stacks[stack].size())) {
      declared.push_back(tensor.info);
    }
  }
  size_t points = 0;
  for (const TrainedMember& member : model.members) points += member.curve.size();
  declared.push_back({kCurves, DType::F32, {points, LearningCurve::kColumns}});

  SafetensorsWriter file(path, declared, {{kMetadataKey, metadata_of(model)}});
  for (size_t stack = 0; stack < stacks.size(); ++stack) {
    for (const StackedTensor& tensor : tensors_of(model.networks[stack], stack, stacks[stack].size())) {
      for (const size_t member : stacks[stack]) {
        file.append(std::span(model.members[member].weights).subspan(tensor.offset, tensor.length));
      }
    }
  }
  for (const TrainedMember& member : model.members) file.append(member.curve.values());
  file.commit();
}

Model load_model(const std::filesystem::path& path) {
  const SafetensorsReader file(path);
  Model model = read_all_but_weights(file, path.string());

  std::vector<std::vector<TrainedMember*>> stacks(model.networks.size());
  for (TrainedMember& member : model.members) {
    if (member.share > 0) stacks[member.network].push_back(&member);
  }
  for (size_t stack = 0; stack < stacks.size(); ++stack) {
    const std::vector<StackedTensor> tensors = tensors_of(model.networks[stack], stack, stacks[stack].size());
    for (const StackedTensor& tensor : tensors) file.expect(tensor.info.name, DType::F32, tensor.info.shape);
    for (size_t row = 0; TrainedMember * member : stacks[stack]) {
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
