#include "ensemble/training/finish.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "ensemble/prediction/evaluation.hpp"
#include "ensemble/training/member_settings.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

std::string list_ids(const std::vector<int>& ids) {
  constexpr size_t kMostNamed = 20;
  const std::string named = fmt::format("{}", fmt::join(std::span(ids).first(std::min(ids.size(), kMostNamed)), ", "));
  return ids.size() <= kMostNamed ? named : fmt::format("{} and {} more", named, ids.size() - kMostNamed);
}

/// Enough training rows to fit the noise on, spread evenly.
RowList some_of(const RowList& rows) {
  constexpr size_t kEnough = 2048;
  if (rows.size() <= kEnough) return rows;
  RowList some(kEnough);
  for (size_t i = 0; i < kEnough; ++i) some[i] = rows[i * rows.size() / kEnough];
  return some;
}

}  // namespace

void account_for_failures(Roster& roster) {
  std::vector<int> diverged;
  size_t unstarted = 0;
  size_t usable = 0;
  for (TrainedMember& member : roster.model().members) {
    if (member.status == Status::diverged) {
      diverged.push_back(member.id);
    } else if (!member.weights.empty()) {
      ++usable;
    } else if (member.status == Status::finished) {
      member.status = Status::stopped;
      ++unstarted;
    }
  }
  const std::string way_out = fmt::format("Try a lower --lr, or --clip 1{}.",
                                          roster.model().features.scale == Scale::none ? ", or --scale standard" : "");
  if (usable == 0) fail("Every member diverged: the loss grew without bound. {}", way_out);
  if (diverged.size() == 1) {
    roster.monitor().notify(fmt::format("Member {} diverged and is left out. {}", diverged[0], way_out));
  } else if (!diverged.empty()) {
    roster.monitor().notify(fmt::format("Members {} diverged and are left out. {}", list_ids(diverged), way_out));
  }
  if (unstarted > 0) {
    roster.monitor().notify(fmt::format("Training stopped before {} members had begun; they are left out.", unstarted));
  }
}

void share_equally(Model& model) {
  const auto usable = std::ranges::count_if(model.members, [](const auto& member) { return !member.weights.empty(); });
  for (TrainedMember& member : model.members)
    member.share = member.weights.empty() ? 0 : 1 / static_cast<double>(usable);
}

void score_model(Roster& roster) {
  const Job& job = roster.job();
  Model& model = roster.model();
  Predictor predictor(model, backend_request(job.options()));
  const auto judge_rows = [&](const RowList& rows) {
    const Sample sample = job.sample(rows);
    return judge(predictor, sample.x.data(), sample.y);
  };

  const bool validated = !job.split().valid.empty();
  const Verdicts verdicts = judge_rows(validated ? job.split().valid : some_of(job.split().train));
  model.noise = residual_noise(model.features, verdicts);
  model.metrics[validated ? "valid" : "train"] = summarize(model, verdicts);
  if (!job.test_rows().empty()) model.metrics["test"] = summarize(model, judge_rows(job.test_rows()));
}

}  // namespace manyfit
