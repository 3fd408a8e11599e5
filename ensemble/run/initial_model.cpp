#include "ensemble/run/initial_model.hpp"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "ensemble/model/model_file.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {

InitialModel::InitialModel(const std::filesystem::path& path) : model_(path.empty() ? Model() : load_model(path)) {
  if (!model_.groups.empty())
    refuse("⟦init⟧ cannot start from {}, whose groups each have a scaling of their own. Train anew.", path.string());
  std::erase_if(model_.members, [](const MemberState& member) { return member.weights.empty(); });
}

History InitialModel::added_to(History history) const {
  if (model_.members.empty()) return history;
  history.features = model_.features;
  for (const MemberState& member : model_.members) history.weights.emplace_back(member.weights);

  Spelling& known = history.of_model = meaning_of(model_.features);
  known["members"] = std::to_string(model_.members.size());
  if (model_.options.contains("threshold")) known["threshold"] = model_.options.at("threshold");
  for (const std::string& name : options_deciding(Decides::columns)) {
    if (model_.options.contains(name)) known[name] = model_.options.at(name);
  }
  for (const std::string& name : options_deciding(Decides::network)) {
    std::vector<std::string> values;
    for (const MemberState& member : model_.members) {
      const Settings& settings = model_.settings[member.settings_index];
      if (settings.contains(name)) values.push_back(to_string(settings.at(name)));
    }
    if (values.empty()) continue;
    if (std::ranges::count(values, values[0]) == std::ssize(values)) values.resize(1);
    known[name] = fmt::format("{}", fmt::join(values, "/"));
  }
  return history;
}

void InitialModel::check(const MemberSet& run, std::span<const size_t> members) const {
  if (model_.members.empty()) return;
  std::set<std::pair<uint32_t, uint32_t>> compared;
  for (const size_t position : members) {
    const MemberState& member = run.members[position];
    const MemberState& source = model_.members[member.id % model_.members.size()];
    if (!compared.emplace(member.network, source.network).second ||
        run.networks[member.network].for_prediction() == model_.networks[source.network].for_prediction()) {
      continue;
    }
    refuse("Member {} would have other layers than member {} of the model given to ⟦init⟧. Leave out {}.", member.id,
           source.id, member.settings->network.empty() ? "⟦hidden⟧, ⟦activation⟧ and their like" : "⟦network⟧");
  }
}

void InitialModel::pass_on_shares(MemberSet& run) const {
  if (model_.leaderboard.search != kRecipeSearch) return;
  double sum = 0;
  for (MemberState& member : run.members)
    sum += member.share *= model_.members[member.id % model_.members.size()].share;
  for (MemberState& member : run.members) member.share /= sum;
}

}  // namespace manyfit
