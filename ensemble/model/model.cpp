#include "ensemble/model/model.hpp"

#include <algorithm>
#include <set>

#include "lib/core/vectors.hpp"

namespace manyfit {

std::string_view to_string(Status status) { return names_of(status)[static_cast<size_t>(status)]; }

std::vector<size_t> Model::predicting_groups() const {
  return indices_where(groups.size(), [&](size_t group) { return groups[group].model != nullptr; });
}

std::span<const MemberState> Model::members_of(size_t group) const {
  return {std::ranges::lower_bound(members, group, {}, &MemberState::group),
          std::ranges::upper_bound(members, group, {}, &MemberState::group)};
}

Model Model::of_group(size_t group) const {
  Model own = *groups[group].model;
  own.networks = networks;
  std::ranges::copy(members_of(group), std::back_inserter(own.members));
  return own;
}

void Model::follow_groups() {
  const auto fewest_scores = [](const Conformal& of) {
    return of.scores.empty() ? 0 : std::ranges::min(of.scores, {}, std::ranges::size).size();
  };
  noise.assign(features.task == Task::regression ? features.targets.size() : 0, 1);
  if (features.threshold.probability) thresholds.assign(features.targets.size(), *features.threshold.probability);
  conformal = {};
  bool exact = true;
  for (const Group& group : groups) {
    if (!group.model) continue;
    folds = std::max(folds, group.model->folds);
    const Conformal& own = group.model->conformal;
    exact &= own.exact || own.scores.empty();
    if (fewest_scores(own) > fewest_scores(conformal)) conformal = own;
  }
  conformal.exact &= exact;
}

std::vector<size_t> Model::with_weights() const {
  return indices_where(members.size(), [&](size_t i) { return !members[i].weights.empty(); });
}

std::vector<std::vector<size_t>> Model::stacks() const {
  std::vector<std::vector<size_t>> stacks(networks.size());
  for (const size_t member : with_weights()) stacks[members[member].network].push_back(member);
  return stacks;
}

void Model::share_equally(std::vector<size_t> among) {
  std::erase_if(among, [&](size_t member) { return members[member].weights.empty(); });
  for (const size_t member : among) members[member].share = 1 / static_cast<double>(among.size());
}

void Model::drop_unused() {
  std::vector<Network> used;
  std::map<uint32_t, uint32_t> new_position;
  for (MemberState& member : members) {
    if (member.share == 0) {
      member.weights = std::vector<float>();
      member.stand_ins = std::vector<float>();
      member.network = 0;
      continue;
    }
    const auto [entry, is_new] = new_position.try_emplace(member.network, used.size());
    if (is_new) used.push_back(networks[member.network]);
    member.network = entry->second;
  }
  networks = std::move(used);

  std::map<Settings, uint32_t> positions;
  std::vector<Settings> distinct;
  std::vector<std::optional<uint32_t>> moved_to(settings.size());
  for (MemberState& member : members) {
    std::optional<uint32_t>& position = moved_to[member.settings_index];
    if (!position) position = positions.try_emplace(settings[member.settings_index], distinct.size()).first->second;
    if (position == distinct.size()) distinct.push_back(settings[member.settings_index]);
    member.settings_index = *position;
  }
  settings = std::move(distinct);

  std::set<Setting> predicting;
  for (const MemberState& member : members) {
    const Settings& own = settings[member.settings_index];
    if (const auto network = own.find("network"); member.share > 0 && network != own.end())
      predicting.insert(network->second);
  }
  std::erase_if(layers, [&](const auto& entry) { return !predicting.contains(entry.first); });
}

std::optional<Baselines> Model::baselines() const {
  if (!diagnostics) return std::nullopt;
  return compare_with_baselines(features, evaluations.at(diagnostics->scored_on).metrics, *diagnostics);
}

MemberRecord Model::record(size_t index) const {
  const MemberState& member = members.at(index);
  // Every trial has equally many members, and they follow each other.
  const size_t trials = leaderboard.trials.size();
  const uint32_t own_folds = !groups.empty() && groups[member.group].model ? groups[member.group].model->folds : folds;
  return {.id = member.id,
          .trial = trials > 0 ? std::optional<int>(index / (members.size() / trials)) : std::nullopt,
          .fold = own_folds > 1 ? std::optional<int>(member.id % own_folds) : std::nullopt,
          .status = member.status,
          .settings = settings[member.settings_index],
          .epochs = member.epochs,
          .best_epoch = member.best_epoch,
          .train_loss = member.train_loss,
          .valid_loss = member.valid_loss,
          .valid_rows = member.valid_rows,
          .share = member.share,
          .curve = member.curve.points(),
          .refitted = member.refitted,
          .group = groups.empty() ? std::nullopt : std::optional(features.groups()[member.group])};
}

}  // namespace manyfit
