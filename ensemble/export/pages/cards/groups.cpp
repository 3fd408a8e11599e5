// How each group of `per` did.
#include <algorithm>
#include <cmath>

#include "ensemble/export/pages/cards/cards.hpp"
#include "ensemble/export/pages/text.hpp"
#include "ensemble/model/inspect_json.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit::pages {
namespace {

/// A group on the most honest rows that it has.
struct GroupRow {
  GroupRecord group;
  std::string scored_on{};
  Metrics metrics{};

  explicit GroupRow(GroupRecord record) : group(std::move(record)) {
    for (const char* rows : {"train", "valid", "test"}) {
      if (group.metrics.contains(rows)) std::tie(scored_on, metrics) = std::pair(rows, group.metrics.at(rows));
    }
  }

  /// By figures that do not depend on a group's scale.
  double badness() const {
    if (scored_on == "train" || !(metrics.log_loss || metrics.r2)) return -INFINITY;
    const double value = metrics.log_loss.value_or(-metrics.r2.value_or(0));
    return std::isnan(value) ? INFINITY : value;
  }
};

Html table_of_groups(std::span<const GroupRow> rows, const Model& model) {
  const auto is_shown = [&](const MetricField& field) {
    return is_one_of(field.name,
                     {"rmse", "mae", "r2", "pinball", "deviance", "accuracy", "log_loss", "auc", "coverage"}) &&
           std::ranges::any_of(rows, [&](const GroupRow& row) { return (row.metrics.*field.value).has_value(); });
  };
  const auto fields = collect_if<MetricField>(kMetricFields, is_shown, std::identity());
  std::vector<Html> cells{name(model.features.columns[model.features.per_column().value_or(0)].name), "Rows",
                          "Members"};
  for (const MetricField& field : fields) cells.push_back(cell(field.name));
  cells.emplace_back("Scored on");
  HtmlTable table(cells);
  for (const GroupRow& row : rows) {
    cells = {name(row.group.name), cell(whole(row.group.rows)), cell(whole(row.group.members))};
    for (const MetricField& field : fields) cells.push_back(cell(figure(row.metrics.*field.value)));
    cells.push_back(cell(row.scored_on.empty() ? figure({}) : row.scored_on));
    table.add(cells);
  }
  return table.html();
}

}  // namespace

Html groups_card(const Model& model) {
  constexpr size_t kMostRows = 30;
  if (model.groups.empty()) return {};
  auto rows = collect<GroupRow>(group_records(model), std::identity());
  const auto names_where = [&](const auto& holds) {
    return collect_if<std::string>(rows, holds, [](const GroupRow& row) { return row.group.name; });
  };
  Html cautions;
  if (const auto names = names_where([](const GroupRow& row) { return row.group.members == 0; }); !names.empty())
    cautions += caution({"Without members, and so without predictions: {}.", first_few(names, 10)});
  if (const auto names = names_where([](const GroupRow& row) { return row.scored_on == "train"; }); !names.empty())
    cautions += caution({"Scored on training rows, which flatters: {}.", first_few(names, 10)});

  Html note = "Each group has members, a scaling and intervals of its own. The other cards take all groups together.";
  if (rows.size() > kMostRows) {
    std::ranges::stable_sort(rows, std::greater(), &GroupRow::badness);
    note += {" These are the {} worst by {}. <code>manyfit inspect --per-member</code> lists all.", kMostRows,
             model.features.task == Task::regression ? "r2" : "log_loss"};
  }
  return card(cell(in_words(rows.size(), "group")),
              {R"({}<p class="note">{}</p>{})",
               table_of_groups(std::span(rows).first(std::min(rows.size(), kMostRows)), model), note, cautions},
              true);
}

}  // namespace manyfit::pages
