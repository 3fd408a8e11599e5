#include "ensemble/run/enrolment.hpp"

#include <numeric>

#include "ensemble/options/networks.hpp"
#include "ensemble/options/operations.hpp"
#include "ensemble/own/own_code.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// Members this many ids apart have the same settings. It is capped, being of no use beyond `limit`.
size_t period_of_settings(const Options& options, size_t limit) {
  size_t period = 1;
  for (const auto& [name, length] : list_lengths(options)) {
    period = std::lcm(period, length);
    if (period >= limit) return limit;
  }
  return period;
}

MemberSettings member_settings(const Options& options, const Features& features, int id) {
  MemberSettings settings = resolve(options, id);
  if (options.network) {
    settings.network = options.network[id];
    settings.needs = needs_of(options, settings.network);
    if (const OwnNetwork* own = own_network(options, settings.network)) settings.dropout = own->dropout();
  }
  settings.needs.mixes_rows |= features.own_loss.graph && features.own_loss.graph->mixes_rows();
  if (settings.needs.mixes_rows) settings.batch_size = std::max(settings.batch_size, 2);
  return settings;
}

}  // namespace

std::vector<size_t> Enrolment::add(const Options& options, size_t count) {
  std::vector<MemberState>& members = model_.members;
  if (members.size() + count > kMaxMembers) {
    refuse("That would be {} members, and a model holds at most {}.", members.size() + count, kMaxMembers);
  }
  std::vector<size_t> positions = indices(count, members.size());
  const size_t period = period_of_settings(options, count);
  const size_t group = data_.groups.empty() ? 0 : members.size() / count;
  for (const size_t position : positions) {
    const bool repeats = position >= positions.front() + period;
    MemberState& member = members.emplace_back(repeats ? members[position - period] : MemberState());
    member.id = of_run_.first_id + static_cast<int>(position - group * count);
    member.group = group;
    member.status = Status::stopped;
    member.train_rows = data_.of_group(group).split_of(member.id).train.size();
    if (!repeats) reassign(position, options);
    if (member.settings->needs.mixes_rows && member.train_rows < 2)
      refuse("Batch normalisation needs two training rows, and member {} has one. Use layernorm in its place.",
             member.id);
    give_initial_weights(member);
  }
  return positions;
}

/// Other networks know how their weights are drawn, and leave that to the engine.
void Enrolment::give_initial_weights(MemberState& member) const {
  if (const OwnNetwork* own = own_network(of_run_, member.settings->network); own != nullptr && of_run_.init.empty())
    member.parked = {own->initial().of(model_.networks[member.network], member.settings->seed, member.id)};
}

double Enrolment::parameters_of(const Options& options, size_t count) {
  const size_t period = period_of_settings(options, count);
  double sum = 0;
  for (size_t i = 0; i < period; ++i) {
    const auto id = static_cast<int>(of_run_.first_id + model_.members.size() + i);
    sum += static_cast<double>(networks_.of(member_settings(options, model_.features, id)).parameters());
  }
  return sum * static_cast<double>(count) / static_cast<double>(period);
}

double Enrolment::work_of(const Options& options) {
  const auto settings = std::make_shared<MemberSettings>(member_settings(options, model_.features, 0));
  const auto rows = static_cast<uint32_t>(data_.splits.back().train.size());
  const MemberSet alone{.networks = {networks_.of(*settings)}, .members = {{.settings = settings, .train_rows = rows}}};
  return settings->epochs * alone.epoch_cost(0);
}

size_t Enrolment::add_refit(size_t original, bool in_time_order) {
  const auto [entry, is_new] = refits_.try_emplace(original, model_.members.size());
  if (!is_new) return entry->second;
  const MemberState& from = model_.members[original];
  // It has the whole schedule in the epochs that the original kept, of which a warm-up takes at most half.
  auto settings = std::make_shared<MemberSettings>(*from.settings);
  int& epochs = settings->epochs = from.best_epoch.value_or(from.epochs);
  // Under drift, an epoch that has learned next to nothing often does best by chance.
  if (in_time_order) epochs = static_cast<int>(std::lround(std::sqrt(1.0 * epochs * from.epochs)));
  settings->warmup = std::min(settings->warmup, epochs / 2.0);
  model_.members.push_back(
      {.id = from.id,
       .status = Status::stopped,
       .network = from.network,
       .group = from.group,
       .settings = std::move(settings),
       .train_rows = static_cast<uint32_t>(data_.of_group(from.group).split_of(from.id, true).train.size()),
       .refit_of = original});
  give_initial_weights(model_.members.back());
  return entry->second;
}

size_t Enrolment::adopt_refits() {
  size_t adopted = 0;
  for (const auto& [original, refit] : refits_) {
    MemberState& member = model_.members[original];
    if (member.share == 0 || model_.members[refit].status != Status::finished) continue;
    for (size_t half = member.stand_ins.empty() ? 0 : kHalves; half < kHalves; ++half)
      member.stand_ins.insert(member.stand_ins.end(), member.weights.begin(), member.weights.end());
    member.weights = std::move(model_.members[refit].weights);
    member.refitted = true;
    ++adopted;
  }
  model_.members.resize(size());
  refits_.clear();
  return adopted;
}

void Enrolment::reassign(size_t member, const Options& options) {
  MemberState& state = model_.members[member];
  state.settings = std::make_shared<MemberSettings>(member_settings(options, model_.features, state.id));

  const Network& network = networks_.of(*state.settings);
  const std::pair stack(network, state.settings->frequency);
  state.network = std::ranges::find(stacks_, stack) - stacks_.begin();
  if (state.network == stacks_.size()) {
    stacks_.push_back(stack);
    model_.networks.push_back(network);
  }

  const auto [entry, is_new] = settings_indices_.try_emplace(settings_of(options, state.id), model_.settings.size());
  if (is_new) model_.settings.push_back(entry->first);
  if (model_.settings.size() > kMaxSettings)
    refuse("The members have more than {} different settings, which is the most that a model holds.", kMaxSettings);
  state.settings_index = entry->second;
}

void Enrolment::inherit(size_t member, size_t parent, const Options& options) {
  MemberState& state = model_.members[member];
  const int id = state.id;
  state = model_.members[parent];
  state.id = id;
  reassign(member, options);
  // With another batch size, the parent's count of steps would stand for another epoch.
  state.step = state.epochs * state.steps_per_epoch();
}

}  // namespace manyfit
