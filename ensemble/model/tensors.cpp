#include "ensemble/model/tensors.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "ensemble/model/group_tensors.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/json_fields.hpp"

namespace manyfit {
namespace {

void put_members(const std::vector<MemberState>& members, ModelTensors& tensors) {
  const auto put = [&](auto& lists, const char* name, const auto& value_of) {
    std::ranges::transform(members, std::back_inserter(lists[name]), value_of);
  };
  using Member = const MemberState&;
  auto& [reals, integers] = tensors;
  put(integers, "members.id", &MemberState::id);
  put(integers, "members.status", [](Member member) { return static_cast<int64_t>(member.status); });
  put(integers, "members.settings", &MemberState::settings_index);
  put(integers, "members.stack", [](Member member) { return member.weights.empty() ? -1 : int64_t{member.network}; });
  put(integers, "members.epochs", &MemberState::epochs);
  put(integers, "members.best_epoch", [](Member member) { return member.best_epoch.value_or(-1); });
  put(integers, "members.valid_rows", &MemberState::valid_rows);
  put(integers, "members.refitted", &MemberState::refitted);
  put(integers, tensor::kCurvePoints, [](Member member) { return member.curve.size(); });
  put(reals, "members.train_loss", [](Member member) { return member.train_loss.value_or(NAN); });
  put(reals, "members.valid_loss", [](Member member) { return member.valid_loss.value_or(NAN); });
  put(reals, "members.share", &MemberState::share);
  const auto held_out = [](Member member) { return member.weights.empty() ? 0 : member.stand_ins.size(); };
  if (std::ranges::any_of(members, held_out)) put(integers, tensor::kHeldOutValues, held_out);
}

void put_diagnostics(const Diagnostics& diagnostics, ModelTensors& tensors) {
  for (const auto& [rmse, r2] : diagnostics.target_scores) {
    tensors.reals["diagnostics.rmse"].push_back(rmse.value_or(NAN));
    tensors.reals["diagnostics.r2"].push_back(r2.value_or(NAN));
  }
  for (const auto& [actual, predicted, correct] : diagnostics.tallies) {
    tensors.reals["diagnostics.actual"].push_back(actual);
    tensors.reals["diagnostics.predicted"].push_back(predicted);
    tensors.reals["diagnostics.correct"].push_back(correct);
  }
}

template <class T>
size_t length_of(const std::map<std::string, std::vector<T>>& lists, const std::string& name) {
  return lists.contains(name) ? lists.at(name).size() : 0;
}

template <class T>
std::span<const T> list_of(const std::map<std::string, std::vector<T>>& lists, const std::string& name, size_t count) {
  const size_t length = length_of(lists, name);
  if (length != count) refuse("{} has {} values where {} belong.", name, length, count);
  return count == 0 ? std::span<const T>() : lists.at(name);
}

std::span<const int64_t> integers_of(const ModelTensors& tensors, const std::string& name, size_t count, int64_t least,
                                     int64_t most) {
  const auto values = list_of(tensors.integers, name, count);
  if (std::ranges::any_of(values, [&](int64_t value) { return value < least || value > most; }))
    refuse("{} has a value that is not from {} to {}.", name, least, most);
  return values;
}

std::span<const double> amounts_of(const ModelTensors& tensors, const std::string& name, size_t count) {
  const auto values = list_of(tensors.reals, name, count);
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value) && value >= 0; }))
    refuse("{} has a value that is negative or not finite.", name);
  return values;
}

std::optional<double> if_finite(double value) { return std::isfinite(value) ? std::optional(value) : std::nullopt; }

void add_member_records(const ModelTensors& tensors, Model& model) {
  constexpr int64_t kMost = std::numeric_limits<int>::max();
  const size_t count = length_of(tensors.integers, "members.id");
  const auto ids = integers_of(tensors, "members.id", count, 0, kMost);
  const auto statuses = integers_of(tensors, "members.status", count, 0, std::ssize(names_of(Status{})) - 1);
  const auto settings = integers_of(tensors, "members.settings", count, 0, std::ssize(model.settings) - 1);
  const auto stacks = integers_of(tensors, "members.stack", count, -1, std::ssize(model.networks) - 1);
  const auto epochs = integers_of(tensors, "members.epochs", count, 0, kMost);
  const auto best_epochs = integers_of(tensors, "members.best_epoch", count, -1, kMost);
  const auto valid_rows = integers_of(tensors, "members.valid_rows", count, 0, std::numeric_limits<uint32_t>::max());
  const auto refitted = integers_of(tensors, "members.refitted", count, 0, 1);
  const auto train_losses = list_of(tensors.reals, "members.train_loss", count);
  const auto valid_losses = list_of(tensors.reals, "members.valid_loss", count);
  const auto shares = amounts_of(tensors, "members.share", count);
  std::vector<double> totals(model.features.per_column() ? model.features.groups().size() : 1);
  const auto groups = model.features.per_column() ? tensors.lengths("members.group", count, totals.size() - 1)
                                                  : std::vector<size_t>(count);
  for (size_t i = 0; i < count; ++i) {
    require(i == 0 || std::pair(groups[i], ids[i]) > std::pair(groups[i - 1], ids[i - 1]),
            "the members are not in the order of their ids");
    totals[groups[i]] += shares[i];
    require((stacks[i] >= 0) == (shares[i] > 0), "a member's share does not agree with its weights");
    model.members.push_back({.id = static_cast<int>(ids[i]),
                             .status = static_cast<Status>(statuses[i]),
                             .settings_index = static_cast<uint32_t>(settings[i]),
                             .network = static_cast<uint32_t>(std::max<int64_t>(stacks[i], 0)),
                             .epochs = static_cast<int>(epochs[i]),
                             .valid_rows = static_cast<uint32_t>(valid_rows[i]),
                             .best_epoch = best_epochs[i] < 0 ? std::nullopt : std::optional<int>(best_epochs[i]),
                             .train_loss = if_finite(train_losses[i]),
                             .valid_loss = if_finite(valid_losses[i]),
                             .share = shares[i],
                             .refitted = refitted[i] == 1,
                             .group = static_cast<uint32_t>(groups[i])});
  }
  std::erase(totals, 0);
  require(!totals.empty() && std::ranges::all_of(totals, [](double total) { return std::abs(total - 1) < 1e-6; }),
          "the members' shares do not add up to 1");
  const size_t trials = model.leaderboard.trials.size();
  require(trials == 0 || count % trials == 0, "the trials do not fit the members");
}

void add_noise_and_shifts(const ModelTensors& tensors, Model& model) {
  const bool regression = model.features.task == Task::regression;
  const auto noise = amounts_of(tensors, "noise", regression ? model.features.targets.size() : 0);
  model.noise.assign(noise.begin(), noise.end());

  const bool shifted = !regression && length_of(tensors.reals, "logit_shifts") > 0;
  const auto shifts = list_of(tensors.reals, "logit_shifts", shifted ? model.features.outputs() : 0);
  require(std::ranges::all_of(shifts, [](double shift) { return std::isfinite(shift); }),
          "a shift of the logits is not finite");
  model.logit_shifts.assign(shifts.begin(), shifts.end());
}

void add_thresholds(const ModelTensors& tensors, Model& model) {
  const bool decides = model.features.threshold.is_given() && length_of(tensors.reals, "thresholds") > 0;
  const auto thresholds = amounts_of(tensors, "thresholds", decides ? model.features.targets.size() : 0);
  require(std::ranges::all_of(thresholds, [](double threshold) { return threshold <= 1; }), "a threshold is above 1");
  model.thresholds.assign(thresholds.begin(), thresholds.end());
}

void add_conformal_scores(const ModelTensors& tensors, Model& model) {
  const size_t total = length_of(tensors.reals, "conformal.scores");
  if (total == 0 && length_of(tensors.integers, "conformal.counts") == 0) return;
  const std::vector<size_t> counts = tensors.lengths("conformal.counts", model.features.targets.size(), total);
  auto rest = list_of(tensors.reals, "conformal.scores", std::reduce(counts.begin(), counts.end()));
  for (const size_t count : counts) {
    const auto scores = rest.first(count);
    require(
        std::ranges::none_of(scores, [](double score) { return std::isnan(score); }) && std::ranges::is_sorted(scores),
        "the conformal scores do not rise");
    model.conformal.scores.emplace_back(scores.begin(), scores.end());
    rest = rest.subspan(count);
  }
}

void add_fingerprint(const ModelTensors& tensors, Model& model) {
  const size_t count = std::min(length_of(tensors.integers, "fingerprint.keys"), Fingerprint::kMostKeys);
  if (count == 0) return;
  const auto keys = integers_of(tensors, "fingerprint.keys", count, 0, INT64_MAX);
  const auto twinned = amounts_of(tensors, "fingerprint.twinned", 2);
  require(std::ranges::is_sorted(keys) && std::ranges::max(twinned) <= 1, "the fingerprint is impossible");
  model.fingerprint = {{keys.begin(), keys.end()}, twinned[0], twinned[1]};
}

void add_diagnostics(const ModelTensors& tensors, const Features& features, Diagnostics& diagnostics) {
  const size_t targets = features.targets.size();
  if (features.task == Task::regression) {
    const auto rmse = list_of(tensors.reals, "diagnostics.rmse", targets);
    const auto r2 = list_of(tensors.reals, "diagnostics.r2", targets);
    for (size_t i = 0; i < targets; ++i) diagnostics.target_scores.push_back({if_finite(rmse[i]), if_finite(r2[i])});
    return;
  }
  const size_t count = targets > 1 ? targets : features.classes().size();
  const auto actual = amounts_of(tensors, "diagnostics.actual", count);
  const auto predicted = amounts_of(tensors, "diagnostics.predicted", count);
  const auto correct = amounts_of(tensors, "diagnostics.correct", count);
  for (size_t i = 0; i < count; ++i) diagnostics.tallies.push_back({actual[i], predicted[i], correct[i]});
}

}  // namespace

std::vector<size_t> ModelTensors::lengths(const std::string& name, size_t count, size_t most) const {
  const auto values = integers_of(*this, name, count, 0, static_cast<int64_t>(most));
  return {values.begin(), values.end()};
}

ModelTensors tensors_of(const Model& model) {
  ModelTensors tensors;
  put_members(model.members, tensors);
  tensors.reals["noise"] = model.noise;
  tensors.reals["logit_shifts"] = model.logit_shifts;
  tensors.reals["thresholds"] = model.thresholds;
  for (const std::vector<double>& scores : model.conformal.scores) {
    tensors.integers["conformal.counts"].push_back(std::ssize(scores));
    std::ranges::copy(scores, std::back_inserter(tensors.reals["conformal.scores"]));
  }
  if (model.diagnostics) put_diagnostics(*model.diagnostics, tensors);
  if (const auto& [keys, of_rows, of_inputs] = model.fingerprint; !keys.empty()) {
    tensors.integers["fingerprint.keys"] = keys;
    tensors.reals["fingerprint.twinned"] = {of_rows, of_inputs};
  }
  if (!model.groups.empty()) tensors.integers["members.group"] = collect<int64_t>(model.members, &MemberState::group);
  put_groups(model, tensors);
  std::erase_if(tensors.reals, [](const auto& entry) { return entry.second.empty(); });
  return tensors;
}

void add_calibration(const ModelTensors& tensors, Model& model) {
  add_noise_and_shifts(tensors, model);
  add_thresholds(tensors, model);
  add_conformal_scores(tensors, model);
  add_fingerprint(tensors, model);
}

void add_tensors(const ModelTensors& tensors, Model& model) {
  add_member_records(tensors, model);
  add_calibration(tensors, model);
  add_groups(tensors, model);
  if (model.diagnostics) add_diagnostics(tensors, model.features, *model.diagnostics);
}

}  // namespace manyfit
