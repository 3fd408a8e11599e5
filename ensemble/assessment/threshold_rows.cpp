#include "ensemble/assessment/threshold_rows.hpp"

#include <algorithm>
#include <array>

#include "ensemble/tabular/groups/prepared_groups.hpp"
#include "ensemble/tabular/resampling.hpp"
#include "ensemble/tabular/truth.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// The validation rows, of which any may be out of a bag, or else the calibration rows.
RowList choosing_rows(const TrainingData& data, const Holdout& holdout) {
  if (!data.validates()) return holdout.calibration;
  std::vector<bool> validates(data.arrays.rows);
  for (const Split& split : data.splits) {
    for (const uint32_t row : split.valid.empty() ? split.train : split.valid) validates[row] = true;
  }
  return indices_where<uint32_t>(validates.size(), [&](size_t row) { return validates[row]; });
}

/// A group that cannot choose one predicts the likelier class, and is named after training.
void check_in_groups(const PreparedTable& table, const Notify& notify) {
  GroupNotices notices(table.features().groups());
  std::vector<std::string> refusals;
  for (const PreparedGroups::Group& group : table.groups()->groups()) {
    try {
      check_threshold_rows(*group.table, notices.of(group.position));
    } catch (const InputError& refusal) {
      refusals.emplace_back(refusal.what());
    }
  }
  if (refusals.size() == table.groups()->groups().size()) refuse("In every group: {}", refusals.front());
  notices.tell_all(notify);
}

/// An event such as fraud sorts before ok, and its model would then get a fine f1 without ever raising an alarm.
void warn_if_event_is_first(const Features& features, size_t target, std::array<size_t, 2> counts,
                            const Notify& notify) {
  constexpr size_t kFarCommoner = 4;
  if (name_of(features.threshold.metric) != "f1" || counts[0] == 0 || counts[1] < kFarCommoner * counts[0]) return;
  const std::vector<std::string>& classes = features.classes(target);
  tell(notify,
       "⟦threshold=f1⟧ and average_precision are for the second class of {}, which is the common {}. To find {}, "
       "rename the classes so that it sorts last, as 1 or yes does.",
       excerpt(features.target(target).name), excerpt(classes[1]), excerpt(classes[0]));
}

}  // namespace

void check_threshold_rows(const PreparedTable& table, const Notify& notify) {
  constexpr size_t kEnoughRows = 30;
  const Features& features = table.features();
  if (!features.threshold.chooses()) return;
  if (table.groups() != nullptr) return check_in_groups(table, notify);
  const std::string metric = name_of(features.threshold.metric);
  const RowList rows = choosing_rows(table.data(), table.holdout());
  if (rows.empty()) {
    refuse(
        "⟦threshold={}⟧ is chosen on validation rows, and there are none. {}, or give a probability such as "
        "⟦threshold=0.2⟧.",
        metric, how_to_validate(table.options()));
  }

  const Truth truth(features, table.data().arrays, view_of(rows));
  size_t fewest = SIZE_MAX;
  std::string rarest;
  for (size_t target = 0; target < truth.targets; ++target) {
    std::array<size_t, 2> counts{};
    truth.for_each(target,
                   [&](size_t /*row*/, double label, double /*weight*/) { ++counts[static_cast<size_t>(label)]; });
    warn_if_event_is_first(features, target, counts, notify);
    const size_t label = counts[0] < counts[1] ? 0 : 1;
    if (counts[label] >= fewest) continue;
    fewest = counts[label];
    rarest = fmt::format("the class {} of {}", excerpt(features.classes(target)[label]),
                         excerpt(features.target(target).name));
  }
  if (fewest == 0)
    refuse("⟦threshold={}⟧ needs both classes, and no held-out row has {}. Hold out more rows, or give a probability.",
           metric, rarest);
  if (fewest < kEnoughRows)
    tell(notify, "⟦threshold={}⟧ rests on only {} with {}, so it is a rough one.", metric,
         counted(fewest, "held-out row"), rarest);
}

}  // namespace manyfit
