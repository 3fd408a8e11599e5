// Decides what each column of a training table is for.
#include <cfloat>
#include <cmath>
#include <set>

#include "ensemble/tabular/features/arrangement.hpp"
#include "ensemble/tabular/features/bounds.hpp"
#include "ensemble/tabular/features/domains.hpp"
#include "ensemble/tabular/features/features.hpp"
#include "ensemble/tabular/features/labels.hpp"
#include "ensemble/tabular/features/targets.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/table/convert.hpp"
#include "lib/io/table/moments.hpp"

namespace manyfit {
namespace {

/// The commonest categories get an input each, and the others share one.
constexpr size_t kMostCategories = 100;
/// With embeddings, a column of more categories than this gets one. The commonest get an entry each.
constexpr size_t kMostFlags = 8;
constexpr size_t kMostEntries = 10'000;
/// Whole numbers with this few values may well be classes.
constexpr size_t kFewValues = 20;

/// The cycles that the dates run through: the time of day if it varies, and weeks and years if they span enough.
std::vector<double> periods_of(const Cells& cells, double span) {
  constexpr double kWeek = 7 * kSecondsPerDay;
  constexpr double kYear = 365.2425 * kSecondsPerDay;
  const auto varies_within = [&](double period) {
    const auto phase = [&](double seconds) { return seconds - period * std::floor(seconds / period); };
    std::optional<double> first;
    return cells.rows() > all_gather(cells).find([&](double seconds) {
      if (!first && !std::isnan(seconds)) first = phase(seconds);
      return !std::isnan(seconds) && phase(seconds) != first;
    });
  };
  std::vector<double> periods;
  if (varies_within(kSecondsPerDay)) periods.push_back(kSecondsPerDay);
  if (span >= kWeek && varies_within(kWeek)) periods.push_back(kWeek);
  if (span >= kYear / 4) periods.push_back(kYear);
  return periods;
}

class Chooser {
 public:
  Chooser(const Table& table, const FeatureOptions& options, const Notify& notify)
      : table_(data_of(table)), options_(options), notify_(notify), columns_(table_.columns) {}

  Features choose() {
    if (table_.rows() == 0) refuse("The table is empty: it has no rows.");
    features_.scale = options_.scale;
    features_.category_embedding = options_.category_embedding;
    features_.missing_marks = table_.missing_marks;
    features_.decimal = table_.decimal;
    features_.encoding = {table_.encoding};
    if (!table_.garbled.empty()) tell(notify_, "{}", garbling_advice(table_.garbled));
    assign_roles();
    decide_task();
    decide_objective();
    check_log_target(features_);
    find_usable_rows();
    features_.keeps_bytes = options_.arrangement.has_value();
    if (arranges()) arrange_columns();
    describe_columns();
    if (!features_.arrangement) leave_out_useless_columns();
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (features_.columns[i].role != Role::ignored) prepare(features_.columns[i], columns_[i]);
    }
    if (!options_.class_weight.empty()) weigh_classes(features_, options_.class_weight, class_counts());
    features_.threshold = options_.threshold;
    if (options_.threshold.is_given()) require_two_classes(features_);
    check_values();
    if (!capped_.empty()) {
      tell(notify_, "In {}, the {} commonest categories get an input each, and the others share one.",
           list_excerpts(capped_), kMostCategories);
    }
    if (features_.arrangement) {
      warn_of_gaps();
    } else if (notify_) {
      warn_of_leaks(features_, columns_, notify_);
    }
    return std::move(features_);
  }

 private:
  bool arranges() const { return options_.arrangement && takes_arrays(*options_.arrangement, table_); }

  void assign_roles() {
    const NameIndex names = table_.index();
    for (const Column& column : columns_) features_.columns.push_back({column.name, Role::feature});
    for (const size_t i : names.require_all(options_.ignore, "⟦ignore⟧")) features_.columns[i].role = Role::ignored;
    for (const size_t i : names.require_all(options_.categorical, "⟦categorical⟧")) {
      columns_[i] = as_categories(std::move(columns_[i]));
      columns_[i].type = ColumnType::category;
      columns_[i].identifier = false;
    }
    if (options_.id) {
      FeatureColumn& id = features_.columns[names.require(*options_.id, "⟦id⟧")];
      id.role = Role::ignored;
      features_.id = id.name;
    }
    features_.targets =
        names.require_all(options_.target.empty() ? table_.default_targets : options_.target, "⟦target⟧");
    if (features_.targets.empty()) {
      refuse("Name the column to predict with ⟦target⟧{}. The columns are {}.",
             table_.from_array ? ", or give an array of targets with ⟦labels⟧" : "", list_excerpts(table_.names(), 20));
    }
    for (const size_t i : features_.targets) {
      FeatureColumn& column = features_.columns[i];
      if (column.role == Role::target) refuse("⟦target⟧ names {} twice.", excerpt(column.name));
      if (column.name == features_.id) refuse("{} cannot be both a target and the ⟦id⟧.", excerpt(column.name));
      if (column.role == Role::ignored) refuse("{} cannot be both a target and ignored.", excerpt(column.name));
      column.role = Role::target;
      column.logarithmic = options_.log_target;
    }
    if (options_.offset && options_.exposure) refuse("⟦offset⟧ is the logarithm of ⟦exposure⟧. Give one of the two.");
    assign(names, options_.weight, Role::weight);
    assign(names, options_.offset, Role::offset);
    assign(names, options_.exposure, Role::exposure);
  }

  void assign(const NameIndex& names, const std::optional<std::string>& name, Role role) {
    if (!name) return;
    const std::string option = setting(name_of(role));
    const size_t i = names.require_all(std::vector{*name}, option)[0];
    FeatureColumn& column = features_.columns[i];
    if (column.role != Role::feature && column.role != Role::ignored) {
      refuse("{} is the {} already. Name another column for {}.", excerpt(column.name), name_of(column.role), option);
    }
    if (columns_[i].type != ColumnType::number) {
      refuse("{} needs numbers, and {} is a column of type {}.", option, excerpt(column.name),
             to_string(columns_[i].type));
    }
    column.role = role;
  }

  static bool has_two_values(const Column& column) {
    return (column.labels ? column.labels->size() : distinct_values(column.cells, 2).size()) == 2;
  }

  Task guess_task(const Column& target) const {
    if (target.type == ColumnType::text) {
      refuse(
          "The target {} has {} different texts in {}, like an identifier. If they are classes, give "
          "⟦task=classification⟧.",
          excerpt(target.name), target.labels->size(), counted(table_.rows(), "row"));
    }
    if (target.labels) return Task::classification;
    const std::set<double> values = distinct_values(target.cells, kFewValues);
    if (values.size() == 2) return Task::classification;
    const bool whole = std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
    if (!whole || values.size() < 2 || values.size() > kFewValues || 2 * values.size() > table_.rows())
      return Task::regression;
    // The labels of images and sequences are most often class numbers. A table's are as often counts or ratings.
    const double first = *values.begin();
    if (arranges() && (first == 0 || first == 1) &&
        *values.rbegin() == first + static_cast<double>(values.size()) - 1) {
      tell(
          notify_,
          "The target {} has the whole numbers from {} to {}, which are taken as classes. If they are a quantity, give "
          "⟦task=regression⟧.",
          excerpt(target.name), first, *values.rbegin());
      return Task::classification;
    }
    tell(notify_,
         "The target {} has only {} different whole numbers, and is taken as a quantity. If they are "
         "classes, give ⟦task=classification⟧.",
         excerpt(target.name), values.size());
    return Task::regression;
  }

  void decide_task() {
    const bool several = features_.targets.size() > 1;
    const bool labels =
        several && std::ranges::all_of(features_.targets, [&](size_t i) { return has_two_values(columns_[i]); });
    if (options_.task) {
      features_.task = *options_.task;
    } else if (options_.loss) {
      features_.task = classifies(*options_.loss) ? Task::classification : Task::regression;
    } else if (options_.log_target) {
      features_.task = columns_[features_.targets[0]].labels ? Task::classification : Task::regression;
    } else {
      features_.task = labels    ? Task::classification
                       : several ? Task::regression
                                 : guess_task(columns_[features_.targets[0]]);
    }
    for (const size_t i : features_.targets) {
      Column& target = columns_[i];
      if (features_.task == Task::classification) {
        if (!target.labels) check_magnitudes(target, DBL_MAX);
        target = as_categories(std::move(target));
        target.type = ColumnType::category;
      } else if (target.type == ColumnType::date) {
        refuse("The target {} holds dates. Turn them into numbers, such as days since a start.", excerpt(target.name));
      } else if (target.labels) {
        const Reading numbers =
            read_numbers(*target.labels, "", conventions_of({.missing = table_.missing_marks}, nullptr));
        if (!numbers.strays.empty()) {
          refuse("{}, and regression needs numbers. For classes, train on this one target with ⟦task=classification⟧.",
                 point_at(target, numbers.strays[0], table_.origins));
        }
        apply_reading(target, ColumnType::number, numbers, table_.origins);
      }
    }
  }

  void decide_objective() {
    const bool several = features_.targets.size() > 1;
    const bool classes = features_.task == Task::classification;
    Objective& objective = features_.objective;
    objective.loss = options_.loss.value_or(!classes  ? Loss::mse
                                            : several ? Loss::binary_cross_entropy
                                                      : Loss::cross_entropy);
    if (classifies(objective.loss) != classes) {
      refuse("⟦loss={}⟧ is for {}, but ⟦task⟧ is {}. Drop one of the two.", name_of(objective.loss),
             name_of(classes ? Task::regression : Task::classification), name_of(features_.task));
    }
    if (several && objective.link() == Link::softmax) {
      refuse("⟦loss=cross-entropy⟧ takes one target. For several with two classes each, use binary-cross-entropy.");
    }
    objective.offset = features_.offset_column().has_value();
    if (objective.offset && !has_log_link(objective.loss)) {
      refuse("{} needs ⟦loss=poisson⟧, gamma or tweedie.", options_.offset ? "⟦offset⟧" : "⟦exposure⟧");
    }
    objective.weighted = options_.weight || !options_.class_weight.empty();
  }

  /// A row with only some of its targets needs weights, to mask the others.
  void find_usable_rows() {
    std::vector<uint32_t> present(table_.rows());
    for (const size_t i : features_.targets) {
      all_gather(columns_[i].cells).for_each([&](size_t row, double value) {
        present[row] += std::isnan(value) ? 0 : 1;
      });
    }
    for (const uint32_t count : present) {
      usable_.push_back(count > 0 ? 1 : 0);
      features_.objective.weighted |= count > 0 && count < features_.targets.size();
    }
    features_.rows = static_cast<size_t>(std::ranges::count(usable_, 1));
    const std::string targets = list_excerpts(features_.target_names());
    if (features_.rows == 0) refuse("No row has a value for the target {}.", targets);
    if (features_.rows < table_.rows()) {
      const auto first = static_cast<size_t>(std::ranges::find(usable_, 0) - usable_.begin());
      tell(notify_, "Left out {} with a missing target {}, starting with {}; {} remain.",
           counted(table_.rows() - features_.rows, "row"), targets, table_.origins.locate(first), features_.rows);
    }
  }

  void arrange_columns() {
    for (const size_t i : table_.index().require_all(options_.categorical, "⟦categorical⟧")) {
      if (features_.columns[i].role != Role::feature) continue;
      refuse("⟦categorical⟧ names {}, and this network's input takes only numbers. Drop that, or ⟦ignore⟧ the column.",
             excerpt(columns_[i].name));
    }
    arrange(features_, columns_, table_, *options_.arrangement, notify_);
  }

  void describe_columns() {
    auto cells = collect<const Cells*>(columns_, [](const Column& column) { return &column.cells; });
    const std::vector<Moments> whole = moments_of(cells);
    const std::vector<Moments> usable = features_.rows == table_.rows() ? whole : moments_of(cells, usable_);
    for (size_t i = 0; i < columns_.size(); ++i) {
      FeatureColumn& column = features_.columns[i];
      column.type = columns_[i].type;
      column.missing = table_.rows() - whole[i].count;
      column.has_indicator = column.role == Role::feature && !features_.arrangement && usable[i].count < features_.rows;
      present_.push_back(usable[i].count);
      if (column.role == Role::target && usable[i].count == 0)
        refuse("No row has a value for the target {}.", excerpt(column.name));
      if (column.role == Role::weight && usable[i].max == 0)
        refuse("Every weight in {} is 0, so there is nothing to learn from.", excerpt(column.name));
      if (columns_[i].labels) {
        column.distinct = columns_[i].labels->size();
      } else if (whole[i].count > 0) {
        // An ignored column may hold anything, and the model file only finite numbers.
        const auto finite = [](double value) { return std::isnan(value) ? 0 : std::clamp(value, -DBL_MAX, DBL_MAX); };
        column.mean = finite(whole[i].mean);
        column.min = finite(whole[i].min);
        column.max = finite(whole[i].max);
      }
    }
  }

  void leave_out_useless_columns() {
    std::vector<std::string> identifiers;
    std::vector<std::string> empty;
    for (size_t i = 0; i < columns_.size(); ++i) {
      FeatureColumn& column = features_.columns[i];
      const bool identifier = columns_[i].identifier || column.type == ColumnType::text;
      if (column.role != Role::feature || (!identifier && present_[i] > 0)) continue;
      (identifier ? identifiers : empty).push_back(column.name);
      column.role = Role::ignored;
      column.has_indicator = false;
    }
    std::string notice;
    if (!identifiers.empty()) {
      notice = fmt::format("Left out as identifiers or free text: {}. Name a column in ⟦categorical⟧ to keep it.",
                           list_excerpts(identifiers));
    }
    if (!empty.empty())
      notice += fmt::format("{}Left out for having no values: {}.", notice.empty() ? "" : " ", list_excerpts(empty));
    if (std::ranges::count(features_.columns, Role::feature, &FeatureColumn::role) == 0) {
      refuse("No column is left to learn from. {}", notice.empty() ? "The table needs one beside the target." : notice);
    }
    if (!notice.empty()) tell(notify_, "{}", notice);
  }

  void warn_of_gaps() const {
    size_t missing = 0;
    for (const FeatureColumn& column : features_.columns) missing += features_.is_arranged(column) ? column.missing : 0;
    if (missing == 0) return;
    tell(notify_, "The network's input lacks {}. Each gets the mean of its column, and the network is not told.",
         counted(missing, "value"));
  }

  void check_magnitudes(const Column& column, double limit) const {
    const size_t row = all_gather(column.cells).find([&](double value) { return std::abs(value) > limit; });
    if (row == table_.rows()) return;
    double value = 0;
    all_gather(column.cells).read(row, {&value, 1});
    refuse(
        "{} has {} in column {}, which is too large to learn from. Correct the cell, or give ⟦missing={}⟧ if it marks "
        "a missing value.",
        capitalised(table_.origins.locate(row)), value, excerpt(column.name), value);
  }

  void prepare(FeatureColumn& feature, const Column& column) {
    if (column.labels) return choose_categories(feature, column);
    const double limit = options_.scale == Scale::none ? FLT_MAX : kMaxMagnitude;
    if (std::max(-feature.min, feature.max) > limit) check_magnitudes(column, limit);
    feature.unit = column.unit;
    feature.date_order = column.date_order;
    if (column.type == ColumnType::date) feature.periods = periods_of(column.cells, feature.max - feature.min);
  }

  void choose_categories(FeatureColumn& feature, const Column& column) {
    const Dictionary& labels = *column.labels;
    std::vector<size_t> counts(labels.size());
    all_gather(column.cells).for_each([&](size_t row, double code) {
      if (usable_[row] != 0 && !std::isnan(code)) ++counts[static_cast<size_t>(code)];
    });
    std::vector<size_t> codes = indices_where(labels.size(), [&](size_t code) { return counts[code] > 0; });

    feature.embedded = feature.role == Role::feature && options_.category_embedding > 0 && codes.size() > kMostFlags;
    // An entry that only one row has would just learn that row's target.
    const auto repeated = static_cast<size_t>(std::ranges::count_if(counts, [](size_t count) { return count > 1; }));
    const size_t most = feature.embedded ? std::clamp<size_t>(repeated, 1, kMostEntries) : kMostCategories;
    if (feature.role == Role::target) {
      check_classes(column, counts);
    } else if (codes.size() > most) {
      std::ranges::sort(codes, [&](size_t a, size_t b) {
        return counts[a] != counts[b] ? counts[a] > counts[b] : labels[a] < labels[b];
      });
      codes.resize(most);
      feature.has_other = true;
      if (!feature.embedded) capped_.push_back(feature.name);
    }
    for (const size_t code : codes) feature.categories.emplace_back(labels[code]);
    sort_labels(feature.categories);
  }

  void check_classes(const Column& target, const std::vector<size_t>& counts) const {
    if (counts.size() < 2 && !options_.knows_classes) {
      refuse("The target {} has only one class, {}, so there is nothing to learn.", excerpt(target.name),
             excerpt((*target.labels)[0]));
    }
    if (counts.size() > 2 && features_.objective.link() == Link::logistic) {
      refuse("The target {} has {} classes, and {} must have two. Train on this one alone, with ⟦loss=cross-entropy⟧.",
             excerpt(target.name), counts.size(),
             features_.targets.size() > 1 ? "each of several targets" : "that of binary-cross-entropy");
    }
    if (counts.size() > kMaxClasses) {
      refuse("The target {} has {} classes, and the limit is {}. If it is a quantity, give ⟦task=regression⟧.",
             excerpt(target.name), counts.size(), kMaxClasses);
    }
    std::vector<std::string> lone;
    for (size_t code = 0; code < counts.size(); ++code) {
      if (counts[code] == 1) lone.emplace_back((*target.labels)[code]);
    }
    if (!lone.empty()) {
      tell(notify_, "The target {} has only one row of the class{} {}, too few to learn from.", excerpt(target.name),
           lone.size() == 1 ? "" : "es", list_excerpts(lone));
    }
  }

  std::vector<std::vector<size_t>> class_counts() const {
    std::vector<std::vector<size_t>> all;
    for (const size_t i : features_.targets) {
      if (!columns_[i].labels) continue;
      const LabelIndex classes(features_.columns[i].categories);
      std::vector<size_t>& counts = all.emplace_back(features_.columns[i].categories.size());
      all_gather(columns_[i].cells).for_each([&](size_t /*row*/, double code) {
        if (!std::isnan(code)) ++counts[classes.find((*columns_[i].labels)[static_cast<size_t>(code)]).value_or(0)];
      });
    }
    return all;
  }

  void check_values() const {
    check_domains(features_, collect<Cells>(columns_, &Column::cells), usable_, table_.origins);
    if (!options_.offset) return;
    const FeatureColumn& offset = features_.columns[features_.offset_column().value_or(0)];
    if (offset.min > 0 && offset.max > 4 * offset.min) {
      tell(notify_,
           "⟦offset⟧ takes {} as a logarithm, yet it is above 0 in every row. If it is the exposure itself, "
           "use ⟦exposure⟧.",
           excerpt(offset.name));
    }
  }

  const TableData& table_;
  const FeatureOptions& options_;
  const Notify& notify_;
  std::vector<Column> columns_;  // with the types that the options and the task ask for
  RowMask usable_;
  std::vector<size_t> present_;  // in the usable rows, by column
  std::vector<std::string> capped_;
  Features features_;
};

}  // namespace

Features Features::choose(const Table& table, const FeatureOptions& options, const Notify& notify) {
  return Chooser(table, options, notify).choose();
}

}  // namespace manyfit
