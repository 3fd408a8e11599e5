#include "ensemble/assessment/groups/group_conclusion.hpp"

#include <algorithm>

#include "ensemble/assessment/conclusion.hpp"
#include "ensemble/assessment/groups/overall.hpp"
#include "ensemble/prediction/groups/prediction_rows.hpp"
#include "ensemble/prediction/prediction.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

class GroupConclusion {
 public:
  GroupConclusion(Model& whole, const PreparedGroups& prepared, Monitor& monitor)
      : whole_(whole),
        prepared_(prepared),
        monitor_(monitor),
        notices_(whole.features.groups()),
        models_(prepared.groups().size()),
        scored_(models_.size()) {
    for (std::shared_ptr<Model>& model : models_) model = std::make_shared<Model>();
    for (MemberState& member : std::exchange(whole.members, {}))
      models_[member.group]->members.push_back(std::move(member));
  }

  /// Most groups are too small to keep several threads busy, so they go side by side.
  void conclude_each(const ConcludeGroup& conclude_one) {
    const auto at_once = size_t{8} * thread_count();
    const CancelCheck check_cancel = monitor_.listen();
    for (size_t first = 0; first < models_.size(); first += at_once) {
      try {
        check_cancel();
      } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the monitor now makes the other groups hurry
      }
      parallel_for(std::min(at_once, models_.size() - first),
                   [&](size_t i, int /*worker*/) { conclude(first + i, conclude_one); });
    }
    notices_.tell_all(monitor_.notifier());
  }

  void score_whole() {
    std::map<std::string, std::vector<ScoredGroup>> by_rows;
    for (auto& of_group : scored_) {
      for (auto& [name, own] : of_group) by_rows[name].push_back(std::move(own));
    }
    assess_overall(whole_, prepared_, by_rows);
    gather_out_of_fold();
  }

  /// The whole takes the members back, and keeps of each group what prediction needs.
  void hand_back() {
    for (const size_t rows : prepared_.sizes()) whole_.groups.push_back({rows});
    std::vector<std::string> failed;
    for (size_t i = 0; i < models_.size(); ++i) {
      Model& own = *models_[i];
      const size_t position = prepared_.groups()[i].position;
      if (own.with_weights().empty()) {
        failed.push_back(whole_.features.groups()[position]);
      } else {
        whole_.groups[position].model = models_[i];
      }
      for (MemberState& member : std::exchange(own.members, {}))
        whole_.members.emplace_back(std::move(member)).group = position;
      if (whole_.failure.empty()) whole_.failure = own.failure;
    }
    whole_.follow_groups();
    if (failed.empty()) return;
    monitor_.tell("No member is left in {}: each diverged, or never began. Such rows will get no prediction.",
                  the_groups(failed));
  }

  void forget_rows() {
    for (const std::shared_ptr<Model>& own : models_) {
      own->diagnostics.reset();
      own->out_of_fold = {};
      own->networks.clear();
    }
  }

 private:
  void conclude(size_t i, const ConcludeGroup& conclude_one) {
    const PreparedGroups::Group& group = prepared_.groups()[i];
    Model& own = *models_[i];
    if (own.with_weights().empty()) return;
    own.features = group.table->features();
    own.networks = whole_.networks;
    own.folds = group.table->data().splits.size();
    own.share_equally(indices(own.members.size()));

    // A GPU would spend its time loading each group's few members.
    Scoring scoring{group.table->data(), {.devices = "cpu"}};
    scoring.observe = [&](const std::string& name, const RowList& rows, const ScoredRows& scored) {
      ScoredGroup found = scored_group(own, scored, own.evaluations.at(name));
      found.data = group.table->data().arrays;
      found.rows = rows;
      scored_[i].insert_or_assign(name, std::move(found));
    };
    Monitor monitor = monitor_.for_part(notices_.of(group.position));
    conclude_one(own, scoring, *group.table, monitor);
    if (!own.diagnostics) scored_[i].clear();
  }

  void gather_out_of_fold() {
    Model::OutOfFold all{.table_rows = prepared_.table_rows(), .ids = prepared_.ids()};
    Prediction prediction = blank_prediction(whole_, all.table_rows);
    for (size_t i = 0; i < models_.size(); ++i) {
      const Model::OutOfFold& own = models_[i]->out_of_fold;
      const RowList& origins = prepared_.groups()[i].origins;
      if (own.positions.empty() || own.table_rows != origins.size()) continue;
      place_rows(out_of_fold_prediction(*models_[i], {0, own.table_rows}), origins, prediction);
      for (const uint32_t position : own.positions) all.positions.push_back(origins[position]);
    }
    if (all.positions.empty()) return;
    std::ranges::sort(all.positions);
    all.of_groups = std::make_shared<Prediction>(std::move(prediction));
    whole_.out_of_fold = std::move(all);
  }

  Model& whole_;
  const PreparedGroups& prepared_;
  Monitor& monitor_;
  GroupNotices notices_;
  std::vector<std::shared_ptr<Model>> models_;              ///< for each group that trained
  std::vector<std::map<std::string, ScoredGroup>> scored_;  ///< likewise, by the name of the rows
};

}  // namespace

void conclude_groups(Model& whole, const PreparedGroups& prepared, const ConcludeGroup& conclude_one,
                     Monitor& monitor) {
  GroupConclusion groups(whole, prepared, monitor);
  groups.conclude_each(conclude_one);
  groups.hand_back();
  attempt(
      whole, monitor, [&] { groups.score_whole(); }, "The model has no scores over all groups");
  groups.forget_rows();
}

}  // namespace manyfit
