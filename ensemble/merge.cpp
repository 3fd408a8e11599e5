#include <algorithm>

#include <manyfit/ensemble.hpp>

#include "ensemble/assessment/assess.hpp"
#include "ensemble/assessment/groups/group_conclusion.hpp"
#include "ensemble/options/networks.hpp"
#include "ensemble/options/operations.hpp"
#include "ensemble/own/own_code.hpp"
#include "ensemble/prediction/thresholds.hpp"
#include "ensemble/run/initial_model.hpp"
#include "ensemble/training/placement/devices.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// Members may differ in their own settings. A refit that was declined is like one that was never offered.
Spelling common_options(const Model& model) {
  Spelling options = model.options;
  std::erase_if(options, [&](const auto& option) { return model.settings.front().contains(option.first); });
  if (options.contains("refit") && options.at("refit") == "false") options.erase("refit");
  return options;
}

void check_alike(const Model& first, const Model& other, size_t place) {
  if (other.leaderboard.search == kRecipeSearch)
    refuse("The recipe has selected the members of model {}. To merge runs, give each of them ⟦members⟧.", place);
  if (!other.leaderboard.trials.empty())
    refuse("Model {} came from a sweep, which has selected its members. Only runs of `train` can be merged.", place);
  if (const std::string difference = first_difference(common_options(first), common_options(other));
      !difference.empty()) {
    refuse("Models 1 and {} were not trained alike: {}.", place, difference);
  }
  if (first.features != other.features)
    refuse("Models 1 and {} differ in their preprocessing. Train all on the same table.", place);
  if (first.data_checksum != other.data_checksum)
    refuse("Models 1 and {} were trained on different data, or from different ⟦init⟧ models.", place);
}

/// `known` are the merged model's networks, for prediction.
void add_members(Model& merged, const Model& part, std::vector<Network>& known) {
  std::vector<uint32_t> networks;
  for (const Network& network : part.networks) {
    // Files of the first formats keep no dropout and no loss, so only what predicts is compared.
    const Network bare = network.for_prediction();
    networks.push_back(std::ranges::find(known, bare) - known.begin());
    if (networks.back() < known.size()) continue;
    known.push_back(bare);
    merged.networks.push_back(network);
  }
  for (MemberState member : part.members) {
    member.network = networks[member.network];
    member.settings_index += merged.settings.size();
    merged.members.push_back(std::move(member));
  }
  merged.settings.insert(merged.settings.end(), part.settings.begin(), part.settings.end());
  merged.layers.insert(part.layers.begin(), part.layers.end());
  merged.complete &= part.complete;
  if (part.engine != merged.engine) merged.engine = "mixed";
}

std::vector<std::string> devices_of_parts(const std::vector<Ensemble>& models) {
  std::vector<std::string> devices;
  for (const Ensemble& part : models) {
    for (const std::string& device : model_of(part).devices) {
      if (std::ranges::count(devices, device) == 0) devices.push_back(device);
    }
  }
  return devices;
}

Model joined(const std::vector<Ensemble>& models) {
  const Model& first = model_of(models.front());
  Model merged;
  merged.features = first.features;
  merged.class_types = first.class_types;
  merged.options = first.options;
  merged.source = first.source;
  merged.recipe = first.recipe;
  merged.seed = first.seed;
  merged.data_checksum = first.data_checksum;
  merged.fingerprint = first.fingerprint;
  merged.engine = first.engine;
  merged.engine_reason = first.engine_reason;
  merged.folds = first.folds;
  std::vector<Network> known;
  for (size_t i = 0; i < models.size(); ++i) {
    check_alike(first, model_of(models[i]), i + 1);
    add_members(merged, model_of(models[i]), known);
  }
  const auto place = [](const MemberState& member) { return std::pair(member.group, member.id); };
  std::ranges::sort(merged.members, {}, place);
  if (const auto twice = std::ranges::adjacent_find(merged.members, {}, place); twice != merged.members.end()) {
    refuse("Two of the models have a member {}. Give each run ids of its own, with ⟦first_id⟧.", twice->id);
  }
  merged.share_equally(indices(merged.members.size()));
  merged.drop_unused();
  if (merged.members.size() > kMaxMembers || merged.settings.size() > kMaxSettings) {
    refuse("A model holds {} members with {} different settings, and these are more.", kMaxMembers, kMaxSettings);
  }
  return merged;
}

/// The user's own networks and loss had a say in how the table was prepared, and the features show what they said.
std::shared_ptr<const detail::OwnCode> stand_ins_for_code(const Model& model, const Options& options) {
  const Features& features = model.features;
  detail::OwnCode code{.loss_name = features.own_loss.name};
  for (const std::string& network : features.arrangement ? named_networks(options) : std::vector<std::string>()) {
    code.networks[network] = std::make_shared<const OwnNetwork>(
        NetworkTraits{.row_shape = features.arrangement->shape,
                      .has_channels_first = features.arrangement->channels == Channels::first,
                      .reads_integers = features.arrangement->channels == Channels::none,
                      .tokens = features.arrangement->tokens,
                      .ends_linear = features.target_scaling != TargetScaling::none});
  }
  return std::make_shared<const detail::OwnCode>(std::move(code));
}

/// Predictions need some noise, tempering and thresholds, so these are the means of the parts, by their members.
void estimate_uncertainty(Model& merged, const std::vector<std::pair<const Model*, size_t>>& parts) {
  double members = 0;
  for (const auto& [part, own] : parts) members += static_cast<double>(own);
  merged.noise.resize(parts.front().first->noise.size());
  merged.thresholds.resize(merged.features.threshold.is_given() ? merged.features.targets.size() : 0);
  merged.temperature = 0;
  for (const auto& [part, own] : parts) {
    const double share = static_cast<double>(own) / members;
    merged.temperature += share * part->temperature;
    const std::vector<double>& shifts = part->logit_shifts;
    merged.logit_shifts.resize(std::max(merged.logit_shifts.size(), shifts.size()));
    for (size_t i = 0; i < shifts.size(); ++i) merged.logit_shifts[i] += share * shifts[i];
    for (size_t i = 0; i < merged.noise.size(); ++i) merged.noise[i] += share * part->noise[i];
    const std::vector<double>& thresholds = part->thresholds;
    for (size_t i = 0; i < merged.thresholds.size(); ++i)
      merged.thresholds[i] += share * (thresholds.empty() ? 0.5 : thresholds[i]);
  }
  if (merged.features.threshold.probability) merged.thresholds = given_thresholds(merged.features);  // to the digit
}

/// The same for each group, from the parts that have members for it.
void estimate_in_groups(Model& merged, const std::vector<Ensemble>& models) {
  merged.groups = model_of(models.front()).groups;
  for (size_t group = 0; group < merged.groups.size(); ++group) {
    std::vector<std::pair<const Model*, size_t>> parts;
    for (const Ensemble& part : models) {
      const Model& whole = model_of(part);
      if (whole.groups[group].model)
        parts.emplace_back(whole.groups[group].model.get(), whole.members_of(group).size());
    }
    if (parts.empty()) continue;
    const auto own = std::make_shared<Model>();
    own->features = parts.front().first->features;
    own->folds = parts.front().first->folds;
    estimate_uncertainty(*own, parts);
    merged.groups[group].model = own;
    const std::span<const MemberState> members = merged.members_of(group);
    merged.share_equally(indices(members.size(), members.data() - merged.members.data()));
  }
  merged.follow_groups();
}

void assess_groups(Model& merged, const PreparedGroups& prepared, const Notify& notify) {
  for (MemberState& member : merged.members) {
    member.group = std::ranges::lower_bound(prepared.groups(), member.group, {}, &PreparedGroups::Group::position) -
                   prepared.groups().begin();
  }
  const auto assess_one = [](Model& own, const Scoring& scoring, const PreparedTable& table, Monitor& /*monitor*/) {
    assess(own, scoring, table.holdout(), table.options().temperature.value_or(1));
  };
  Monitor monitor({.notify = notify}, std::nullopt);
  conclude_groups(merged, prepared, assess_one, monitor);
}

}  // namespace

Ensemble merge(const std::vector<Ensemble>& models, const MergeOptions& options) {
  if (models.empty()) refuse("There is no model to merge.");
  Model merged = joined(models);
  for (size_t i = 0; i < models.size(); ++i) {
    if (!model_of(models[i]).complete)
      tell(options.notify, "Model {} was stopped before the end of its training.", i + 1);
  }
  if (options.data) {
    Options training = models.front().options();
    training.internal.own_code = stand_ins_for_code(merged, training);
    for (HeldOut* rows : {&training.valid, &training.test, &training.calibration})
      rows->read_options = options.read_options;
    // Models without any bounds may come from before there were such.
    const bool bounded =
        std::ranges::any_of(merged.features.columns, [](const auto& own) { return own.ordinary.has_value(); });
    const InitialModel initial(training.init);
    std::optional<PreparedTable> table(std::in_place, *options.data, training, Notify(), initial.added_to({}));
    if (!bounded && table->features() != merged.features)
      table.emplace(*options.data, training, Notify(), initial.added_to({.rules = Rules::version_1}));
    if (table->features() != merged.features)
      refuse(
          "⟦data⟧ is not the table that the models were trained on, or is read otherwise: its preprocessing differs.");
    if (table->checksum() != merged.data_checksum)
      refuse("⟦data⟧, or a table that was held out, has other values than the models were trained on.");
    table->groups() != nullptr ? assess_groups(merged, *table->groups(), options.notify)
                               : assess(merged, {table->data(), scoring_request({}, {})}, table->holdout(),
                                        table->options().temperature.value_or(1));
  } else {
    const auto parts = collect<std::pair<const Model*, size_t>>(
        models, [](const Ensemble& part) { return std::pair(&model_of(part), part.members()); });
    merged.features.per_column() ? estimate_in_groups(merged, models) : estimate_uncertainty(merged, parts);
    tell(options.notify,
         "The merged model has no metrics and no intervals, and its {} are the parts' means. With "
         "⟦data⟧, all are worked out again.",
         merged.features.threshold.chooses() ? "temperature and threshold" : "noise and temperature");
  }
  merged.devices = devices_of_parts(models);
  return to_ensemble(std::move(merged));
}

}  // namespace manyfit
