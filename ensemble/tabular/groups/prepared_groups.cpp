#include "ensemble/tabular/groups/prepared_groups.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ensemble/tabular/groups/group_features.hpp"
#include "ensemble/tabular/loss_options.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/identifiers.hpp"

namespace manyfit {
namespace {

constexpr std::array kHeldOutOptions{std::pair{"valid", &Options::valid}, std::pair{"test", &Options::test},
                                     std::pair{"calibration", &Options::calibration}};

Options without_validation(Options options) {
  options.valid = 0;
  options.folds.reset();
  options.fold_column.reset();
  options.repeats = 1;
  options.patience = {};
  options.refit.reset();
  if (options.temperature == 0) options.temperature.reset();
  if (options.group || is_in_time(options)) options.bootstrap = false;  // rows out of the bag would ignore those
  return options;
}

Options holding_nothing_out(Options options) {
  for (HeldOut* rows : {&options.test, &options.calibration}) {
    if (rows->fraction) *rows = {};
  }
  return without_validation(std::move(options));
}

bool lacks_a_class(const Features& features) {
  return std::ranges::any_of(features.targets, [&](size_t target) { return !features.columns[target].lacked.empty(); });
}

}  // namespace

void PreparedGroups::check(const Options& options, const History& history) {
  const auto unless = [](bool clashes, std::string_view other, std::string_view because) {
    if (clashes) refuse("⟦per⟧ and {} do not go together: {}", other, because);
  };
  const auto is_per = [&](const std::string& name) { return name == options.per; };
  unless(history.features.has_value(), "⟦init⟧",
         "that model's weights were made for its scaling, and each group has its own. Leave out ⟦init⟧.");
  unless(resolve(options).split == SplitBy::data, "⟦split=data⟧", "devices divide the groups' members. Leave it out.");
  unless(resolve(options).scale == Scale::ranked, "⟦scale=ranked⟧", "groups have no ranks of their own. Use smooth.");
  unless(!options.row_sets.empty(), "row_sets", "each group divides its own rows. Use ⟦folds⟧ or ⟦fold_column⟧.");
  unless(has_own_loss(options), "a function as ⟦loss⟧", "it has one scaling built in. Name a built-in loss.");
  unless(std::ranges::any_of(options.target, is_per), "⟦target⟧", "they name the same column.");
  unless(std::ranges::any_of(options.ignore, is_per), "⟦ignore⟧",
         "they name the same column, which is no feature anyway. Take it out of ⟦ignore⟧.");
  unless(options.group == options.per || options.fold_column == options.per,
         options.group == options.per ? "⟦group⟧" : "⟦fold_column⟧",
         "they name the same column, and a group cannot be held out from its own members. Keep one.");
}

PreparedGroups::PreparedGroups(Table table, const Options& options, const Features& whole, const History& history,
                               const Notify& notify)
    : whole_(whole), shared_(shared_by_groups(whole)), sizes_(whole.groups().size()), table_rows_(table.rows()) {
  Matcher matcher(whole_, Encode::inputs_and_targets);
  if (!options.oof.empty() && !whole.id.empty()) ids_ = ids_of(data_of(table), whole.id);
  const GroupedRows rows(matcher, std::move(table));
  if (const Strays& strays = rows.strays(); strays.rows > 0)
    tell(notify, "Left out {} of no group: {}.", counted(strays.rows, "row"), strays.reason(whole_));
  for (const GroupedRows::Part& part : rows.parts()) {
    sizes_[part.group] = part.rows.size();
    if (part.rows.size() >= kRowsToTrain) groups_.push_back({part.group});
  }
  if (groups_.empty()) {
    refuse("⟦per⟧ makes {} of {}, and none has the {} rows that it takes to train. Name a column with fewer values.",
           counted(sizes_.size(), "group"), counted(rows.rows(), "row"), kRowsToTrain);
  }
  if (groups_.size() * options.members.value_or(1) > kMaxMembers) {
    refuse("{} groups of {} are more than the {} members that a model holds. Use fewer ⟦members⟧.", groups_.size(),
           options.members.value_or(1), kMaxMembers);
  }

  Options of_each = options;
  of_each.oof.clear();
  const HeldOutTables held_out = take_held_out_tables(of_each, notify);
  prepare_all(rows, held_out, of_each, history, notify);
  warn_of_small_groups(options, notify);
  warn_of_lacking_classes(notify);
}

PreparedGroups::HeldOutTables PreparedGroups::take_held_out_tables(Options& options, const Notify& notify) {
  HeldOutTables tables;
  Matcher matcher(whole_, Encode::inputs_and_targets);
  for (const auto& [name, field] : kHeldOutOptions) {
    if (!(options.*field) || (options.*field).fraction) continue;
    const bool has_ids = ids_ && field == &Options::valid;
    const Table table = table_of(options.*field, whole_, has_ids);
    if (has_ids) ids_ = ids_of(data_of(table), whole_.id);
    const GroupedRows& rows = tables.try_emplace(name, matcher, table).first->second;
    // A group that has no rows there does without.
    options.*field = field == &Options::valid ? HeldOut(0) : HeldOut();
    rows_given_[name] = rows.rows();
    if (field == &Options::valid) table_rows_ = rows.table_rows();

    Strays strays = rows.strays();
    for (const GroupedRows::Part& part : rows.parts()) {
      if (sizes_[part.group] < kRowsToTrain) strays.add({part.rows.size(), 0, {whole_.groups()[part.group]}});
    }
    if (strays.rows == rows.rows()) refuse("The table given to {} has no row of a group that trains.", setting(name));
    if (strays.rows == 0) continue;
    tell(notify, "Left out {} of the table given to {}: {}.", counted(strays.rows, "row"), setting(name),
         strays.reason(whole_));
  }
  return tables;
}

void PreparedGroups::prepare_all(const GroupedRows& rows, const HeldOutTables& held_out, const Options& options,
                                 const History& history, const Notify& notify) {
  GroupNotices notices(whole_.groups());
  std::vector<Trouble> troubles(groups_.size());
  parallel_for(groups_.size(), [&](size_t i, int /*worker*/) {
    Group& group = groups_[i];
    const GroupedRows::Part& part = *rows.find(group.position);
    group.origins = part.rows;
    Options own = options;
    for (const auto& [name, field] : kHeldOutOptions) {
      const GroupedRows::Part* given = held_out.contains(name) ? held_out.at(name).find(group.position) : nullptr;
      if (given != nullptr) own.*field = held_out.at(name).table_of(*given);
      if (field != &Options::valid || !held_out.contains(name)) continue;
      group.origins = given != nullptr ? given->rows : RowList();
    }
    if (part.rows.size() < kRowsToValidate || group.origins.empty()) own = without_validation(std::move(own));
    troubles[i] = prepare(group, rows.table_of(part), std::move(own), history, notices);
  });
  account_for(troubles, notify);
  notices.tell_all(notify);
}

/// One group whose rows cannot be divided as the options say, or not be learned from at all, must not stop the others.
PreparedGroups::Trouble PreparedGroups::prepare(Group& group, const Table& rows, Options options,
                                                const History& history, GroupNotices& notices) const {
  const auto stored = history.of_groups.find(group.position);
  const bool had_trouble = stored != history.of_groups.end() && stored->second.holds_nothing_out;
  Trouble trouble;
  for (const bool is_last_try : {false, true}) {
    if (had_trouble && !is_last_try) continue;
    if (is_last_try) options = holding_nothing_out(std::move(options));
    try {
      group.table = std::make_unique<PreparedTable>(rows, options, notices.of(group.position),
                                                    history.of_group(group.position, shared_));
      group.holds_nothing_out = is_last_try;
      break;
    } catch (const InputError& refusal) {
      trouble = {refusal.what(), is_last_try};
      notices.forget(group.position);
    }
  }
  return trouble;
}

void PreparedGroups::account_for(const std::vector<Trouble>& troubles, const Notify& notify) {
  // If no group could do as it was asked, the options are at fault. Small groups were asked for less.
  auto asked = indices_where(groups_.size(), [&](size_t i) { return sizes_[groups_[i].position] >= kRowsToValidate; });
  if (asked.empty()) asked = indices(groups_.size());
  if (std::ranges::none_of(asked, [&](size_t i) { return troubles[i].message.empty(); }))
    refuse("{}", troubles[asked.front()].message);

  GroupNotices notices(whole_.groups());
  for (size_t i = 0; i < groups_.size(); ++i) {
    if (troubles[i].message.empty()) continue;
    tell(
        notices.of(groups_[i].position), "{} {}", troubles[i].message,
        troubles[i].is_fatal ? "So there are no members there, and no predictions." : "So no rows are held out there.");
  }
  notices.tell_all(notify);
  std::erase_if(groups_, [](const Group& group) { return !group.table; });
}

void PreparedGroups::warn_of_small_groups(const Options& options, const Notify& notify) const {
  const std::vector<std::string>& names = whole_.groups();
  const auto untrained = collect_if<std::string>(
      indices(names.size()), [&](size_t i) { return sizes_[i] < kRowsToTrain; }, [&](size_t i) { return names[i]; });
  if (!untrained.empty()) {
    tell(notify, "There are fewer than {} rows in {}, too few to train on. Such rows will get no prediction.",
         kRowsToTrain, the_groups(untrained));
  }

  const auto unvalidated = collect_if<std::string>(
      groups_, [](const Group& group) { return !group.table->data().validates(); },
      [&](const Group& group) { return names[group.position]; });
  const bool none_validates = unvalidated.size() == groups_.size();
  if (none_validates && !options.oof.empty())
    refuse("⟦oof⟧ needs validation rows, and no group has any. That takes ⟦folds=5⟧, and {} rows.", kRowsToValidate);
  const bool was_wanted =
      options.valid ? options.valid.fraction != 0 : has_folds(options) || resolve(options).recipe == Recipe::tuned;
  if (unvalidated.empty() || !was_wanted) return;
  tell(notify,
       "There is no validation in {}: it takes {} rows{}. The spread there is that of training rows, and too narrow.",
       the_groups(unvalidated), kRowsToValidate, rows_given_.contains("valid") ? ", and some in ⟦valid⟧" : "");
}

void PreparedGroups::warn_of_lacking_classes(const Notify& notify) const {
  if (whole_.task != Task::classification) return;
  const auto lacking = collect_if<std::string>(
      groups_, [](const Group& group) { return lacks_a_class(group.table->features()); },
      [&](const Group& group) { return whole_.groups()[group.position]; });
  if (!lacking.empty())
    tell(notify, "A class has no rows in {}, and gets almost no probability there.", the_groups(lacking));
}

std::optional<size_t> PreparedGroups::rows_given_for(const std::string& option) const {
  return rows_given_.contains(option) ? std::optional(rows_given_.at(option)) : std::nullopt;
}

void PreparedGroups::complete(Features& whole) const {
  const Features& first = groups_.front().table->features();
  whole.objective = first.objective;
  whole.target_scaling = first.target_scaling;
  // No member works in the whole's scaling, but it decides how many digits are printed. So it is the one that needs
  // most.
  for (const size_t target : whole.targets) {
    const auto column_of = [&](const Group& group) -> const FeatureColumn& {
      return group.table->features().columns[target];
    };
    const auto digits_needed = [&](const Group& group) {
      const Scaling own = column_of(group).linear_scaling();
      return std::abs(own.shift) / own.scale;
    };
    whole.columns[target].scaling = column_of(*std::ranges::max_element(groups_, {}, digits_needed)).scaling;
  }
}

std::vector<Options> PreparedGroups::options() const {
  return collect<Options>(groups_, [](const Group& group) { return group.table->options(); });
}

GroupRecipes PreparedGroups::recipes() const {
  GroupRecipes all;
  for (const Group& group : groups_)
    all[group.position] = {defining_options(group.table->options()), group.holds_nothing_out};
  return all;
}

Options PreparedGroups::shared_options(Options given) const {
  Spelling shared = spelled(groups_.front().table->options());
  int members = 0;
  for (const Group& group : groups_) {
    const Options& own = group.table->options();
    std::erase_if(shared, [&](const auto& option) { return own.get(option.first) != option.second; });
    // By default there is a member for each fold, and groups without folds follow the others.
    if (has_folds(own)) members = std::max(members, own.members.value_or(0));
  }
  shared.erase("valid");
  if (members > 0) shared["members"] = std::to_string(members);
  for (const auto& [name, value] : shared) {
    if (given.get(name).empty()) given.set(name, value);
  }
  return given;
}

TrainingData PreparedGroups::join(Encoded& arrays) {
  const size_t inputs = whole_.inputs();
  TrainingData all = groups_.front().table->data();
  all.splits.clear();
  all.refit.reset();
  arrays.y_columns = all.arrays.y_columns;
  for (const Group& group : groups_) arrays.rows += group.table->data().arrays.rows;
  if (arrays.rows > Permutation::kMaxSize)
    refuse("The groups have {} rows, and at most {} can be trained on.", arrays.rows, Permutation::kMaxSize);
  arrays.x = Buffer<float>(arrays.rows * inputs);
  arrays.y = Buffer<float>(arrays.rows * arrays.y_columns);
  all.arrays = arrays.dataset();
  all.divided_rows = arrays.rows;

  for (size_t first = 0; const Group& group : groups_) {
    group.table->move_arrays(arrays.x.data() + first * inputs, arrays.y.data() + first * arrays.y_columns);
    all.groups.push_back(group.table->data().within(all.arrays, first));
    first += group.table->data().arrays.rows;
  }
  return all;
}

uint32_t PreparedGroups::checksum() const {
  uint32_t sum = 0;
  for (const Group& group : groups_) {
    const std::string& name = whole_.groups()[group.position];
    const uint32_t own = group.table->checksum();
    sum = extend_crc(extend_crc(sum, name.data(), name.size()), &own, 1);
  }
  return sum;
}

}  // namespace manyfit
