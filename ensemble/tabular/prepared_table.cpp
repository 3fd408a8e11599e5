#include "ensemble/tabular/prepared_table.hpp"

#include <algorithm>
#include <cmath>

#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/file_names.hpp>

#include "ensemble/options/networks.hpp"
#include "ensemble/tabular/divided_rows.hpp"
#include "ensemble/tabular/features/bounds.hpp"
#include "ensemble/tabular/features/targets.hpp"
#include "ensemble/tabular/global_batch.hpp"
#include "ensemble/tabular/groups/group_features.hpp"
#include "ensemble/tabular/groups/prepared_groups.hpp"
#include "ensemble/tabular/loss_options.hpp"
#include "ensemble/tabular/network_options.hpp"
#include "ensemble/tabular/resampling.hpp"
#include "ensemble/tabular/truth.hpp"
#include "ensemble/training/placement/devices.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/table/identifiers.hpp"
#include "lib/io/table/spread.hpp"
#include "lib/io/table_reader.hpp"
#include "lib/math/loss.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

FeatureOptions feature_options(const Options& options, const Table& table) {
  std::vector<std::string> ignore = options.ignore;
  for (const std::string& name : dividing_columns(options)) {
    if (!table.find(name)) continue;
    if (std::ranges::any_of(options.target,
                            [&](const std::string& target) { return table.find(target) == table.find(name); })) {
      refuse("'{}' is a target, so it cannot also divide the rows. Name another column for ⟦group⟧ or ⟦fold_column⟧.",
             name);
    }
    ignore.push_back(name);
  }
  const TableSettings settings = resolve(options);
  return {.target = options.target,
          .ignore = ignore,
          .categorical = options.categorical,
          .task = settings.task,
          .scale = settings.scale,
          .loss = settings.loss ? settings.loss : implied_loss(options),
          .weight = options.weight,
          .offset = options.offset,
          .exposure = options.exposure,
          .class_weight = options.class_weight,
          .category_embedding = options.category_embedding.value_or(0),
          .arrangement = wanted_arrangement(options),
          .id = options.id,
          .log_target = options.log_target,
          .threshold = options.threshold ? parse_threshold(*options.threshold) : ThresholdRule()};
}

double loss_of_zeros(const Features& features, const Dataset& data) {
  const Objective& objective = features.objective;
  if (features.own_loss.graph) return own_loss_of_zeros(features, data);
  if (objective.link() == Link::softmax) return std::log(static_cast<double>(features.outputs()));
  // On any member's own rows, whatever the others hold.
  const bool is_standard = features.scale == Scale::standard || clips(features.scale);
  if (objective.loss == Loss::mse && is_standard && features.target_scaling == TargetScaling::usual) return 1;
  std::vector<double> outputs(features.outputs());
  LossSum total;
  with_loss(objective, static_cast<int>(outputs.size()), [&](auto loss) {
    for (const float* y = data.y; y != data.y + features.rows * data.y_columns; y += data.y_columns) {
      std::ranges::fill(outputs, 0);
      total.add({loss(Strided<double>{outputs.data()}, y, 0.0),
                 objective.weight_of(y, static_cast<int>(features.targets.size()))});
    }
  });
  return objective.link() == Link::variance ? std::max(total.mean(), 1.0) : total.mean();  // that one can be negative
}

bool is_table(const HeldOut& rows) { return rows && !rows.fraction; }

void warn_of_surprises(const Encoded& rows, std::string_view where, const Notify& notify) {
  const std::string message = rows.surprises.message();
  if (!message.empty()) tell(notify, "{}: {}", where, message);
}

}  // namespace

PreparedTable::PreparedTable(Table table, const Options& options, const Notify& notify, History history)
    : history_(std::move(history)), holdout_{.table_rows = table.rows()} {
  if (options.per && history_.shared == nullptr) {
    prepare_groups(std::move(table), checked(options), notify);
    return;
  }
  if (const RunSettings run = resolve(checked(options)); run.split == SplitBy::data)
    data_.row_devices = world().total(backend_requests(run).size());
  check_networks(options);
  if (is_spread(data_of(table))) {
    if (!data_.divides_rows()) refuse_spread_table();
    // Every rank must gather the same cells in the same order: on one thread, and whether or not it tells its user.
    with_threads(1, [&] {
      study(
          table, options, notify ? notify : [](const std::string& /*message*/) {});
    });
  } else {
    study(table, options, notify);
  }
  if (writes_ids() && !is_table(options_.valid)) holdout_.ids = ids_of(data_of(table), features_.id);
  encoded_ = data_.row_holders().size() > 1 ? encode_among_ranks(features_, std::move(table))
                                            : features_.encode(std::move(table), Encode::inputs_and_targets);
  if (history_.features) warn_of_surprises(encoded_, "For the model given to ⟦init⟧", notify);
  data_.divided_rows = encoded_.rows;
  if (encoded_.rows == holdout_.table_rows) {
    holdout_.in_place = encoded_.rows;
    encoded_.positions = RowList();
  }
  holdout_.positions = std::move(encoded_.positions);
  add_held_out_tables(notify);
  level_own_loss(features_, data_.arrays, data_.splits[0].train, notify);
  for (Split& split : data_.splits) split.row_weight = data_.mean_weight(split.train);
  if (data_.refit) data_.refit->row_weight = data_.mean_weight(data_.refit->train);
  options_ = completed(options);
  check_options(options, notify);
}

void PreparedTable::check_networks(const Options& given) const {
  const Options settled = history_.fill(given);
  refuse_misplaced_settings(given, !named_networks(settled).empty());
  require_whole_batches(settled, data_.row_devices);
}

void PreparedTable::prepare_groups(Table table, const Options& options, const Notify& notify) {
  PreparedGroups::check(options, history_);
  check_networks(options);
  if (is_spread(data_of(table))) refuse_spread_table();
  const Options settled = history_.fill(options);
  features_ = Features::choose(table, feature_options(with_recipe(settled), table), notify);
  if (features_.arrangement) notice_misread_axes(options, features_.arrangement->shape, notify);
  features_.fit_weight_unit(table);
  divide_into_groups(features_, table, options.per.value_or(""));

  groups_ = std::make_shared<PreparedGroups>(std::move(table), options, features_, history_, notify);
  groups_->complete(features_);
  options_ = groups_->shared_options(settled);
  data_ = groups_->join(encoded_);
  checksum_ = groups_->checksum();
  if (options.oof.empty()) return;
  detail::check_csv_name(options.oof);
  if (world().rank() == 0) detail::check_writable(options.oof);
}

void PreparedTable::move_arrays(float* x, float* y) {
  std::copy_n(encoded_.x.data(), encoded_.rows * features_.inputs(), x);
  std::copy_n(encoded_.y.data(), encoded_.rows * encoded_.y_columns, y);
  data_.arrays = {encoded_.rows, x, y, encoded_.y_columns};
  encoded_ = {};
}

void PreparedTable::study(const Table& table, const Options& options, const Notify& notify) {
  FeatureOptions wanted = feature_options(with_recipe(history_.fill(options)), table);
  wanted.knows_classes = history_.features.has_value();
  features_ =
      options.per ? features_of_group(*history_.shared, table, wanted) : Features::choose(table, wanted, notify);
  if (features_.arrangement && !options.per)
    notice_misread_axes(history_.fill(options), features_.arrangement->shape, notify);
  if (history_.rules == Rules::current) bound_columns(features_, table, notify);
  features_.fit_weight_unit(table);
  size_ = {features_.rows, features_.input_counts().numbers, features_.task, evenness_of(features_, table)};
  size_.suits_smoothing =
      features_.arrangement && !options.per && !has_own_loss(options) && has_common_classes(features_, table);
  options_ = with_own_recipe(options);
  set_constants(features_.objective, options_);
  choose_own_loss(features_, options_);
  if (history_.features) features_ = history_.adopt(features_);
  size_.numbers = features_.input_counts().numbers;
  if (features_.rows > Permutation::kMaxSize) {
    refuse("The table has {} rows, and at most {} can be trained on.", features_.rows, Permutation::kMaxSize);
  }

  Resampling rows = resample(table, options_, features_, history_.rules, notify);
  trace_own_loss(features_, options_, data_.row_devices, notify);
  data_.splits = std::move(rows.splits);
  data_.refit = std::move(rows.refit);
  if (options_.bootstrap) data_.bootstrap_seed = options_.seed;
  data_.objective = features_.objective;
  data_.targets = static_cast<int>(features_.targets.size());
  data_.scaled_inputs = size_.numbers;
  holdout_.test = std::move(rows.test);
  holdout_.calibration = std::move(rows.calibration);
  holdout_.repeats = options_.repeats;
  holdout_.exchangeable = !options_.group && !is_in_time(options_);
}

Options PreparedTable::with_own_recipe(const Options& options) const {
  Options complete = with_recipe(history_.fill(options), size_);
  if (history_.lacks_refit && !options.refit) complete.refit.reset();
  return complete;
}

Options PreparedTable::completed(const Options& options) const {
  check_networks(options);
  Options complete = with_global_batch(with_own_recipe(options), options, data_.row_devices);
  require_prepared(options_, complete);
  if (!options.members && has_folds(options) && !history_.features && !history_.of_recipe.contains("members"))
    complete.members = data_.splits.size();
  if (!data_.validates() && std::ranges::max(complete.patience.values()) > 0) {
    if (options.patience) refuse("⟦patience⟧ needs validation rows to watch. {}.", how_to_validate(options));
    complete.patience = 0;
  }
  return complete;
}

void PreparedTable::check_options(const Options& given, const Notify& notify) const {
  if (!given.oof.empty()) {
    if (!data_.validates()) refuse("⟦oof⟧ needs rows that members did not train on. {}.", how_to_validate(given));
    detail::check_csv_name(given.oof);
    if (world().rank() == 0) detail::check_writable(given.oof);
  }
  if (given.temperature == 0 && !data_.validates())
    refuse("⟦temperature=0⟧ needs validation rows to fit it on. {}.", how_to_validate(given));
  if (!data_.validates() && !given.valid && resolve(options_).recipe == Recipe::tuned) {
    tell(notify, "{}",
         given.row_sets.empty()
             ? "The table is too small to hold rows out, so its scores and spread flatter. ⟦folds=5⟧ "
               "holds some out anyway."
             : "The row_sets have no validation rows, so the scores and the spread are those of "
               "training rows, and flatter.");
  }
  if (features_.objective.label_smoothing > 0 && size_.evenness < kUneven) {
    tell(notify,
         "⟦label_smoothing⟧ lifts a rare class's probability far above its rate, and no temperature undoes that. For "
         "true probabilities, give ⟦label_smoothing=0⟧.");
  }
  const auto mixes_rows = [&](const std::string& network) { return needs_of(options_, network).mixes_rows; };
  if (std::ranges::count(options_.batch_size.values(), 1) > 0 &&
      std::ranges::any_of(named_networks(options_), mixes_rows))
    tell(notify, "Batch normalisation cannot learn from one row at a time, so ⟦batch_size=1⟧ is taken as 2.");
  if (given.per_device_batch)
    tell(notify, "{}", describe_global_batch(options_, given, data_.row_devices, data_.splits[0].train.size()));
}

void PreparedTable::add_held_out_tables(const Notify& notify) {
  bool valid_lacks_weights = false;
  if (is_table(options_.valid)) {
    const Table valid = table_of(options_.valid, features_, writes_ids());
    if (writes_ids()) holdout_.ids = ids_of(data_of(valid), features_.id);
    holdout_.table_rows = valid.rows();
    Split& split = data_.splits[0];
    split.valid = append(valid, "⟦valid⟧", notify);
    // The table need not name its groups or times, but rows that belong together mostly stand together.
    halve(split, {.time = holdout_.exchangeable ? RowList() : row_range(0, encoded_.rows)});
    if (data_.refit) data_.refit->train.insert(data_.refit->train.end(), split.valid.begin(), split.valid.end());
    const std::optional<size_t> weight = features_.weight_column();
    valid_lacks_weights = weight && !valid.find(features_.columns[*weight].name);
  }
  if (is_table(options_.test)) holdout_.test = append(table_of(options_.test, features_), "⟦test⟧", notify);
  if (is_table(options_.calibration))
    holdout_.calibration = append(table_of(options_.calibration, features_), "⟦calibration⟧", notify);

  data_.arrays = encoded_.dataset();
  data_.trivial_loss = loss_of_zeros(features_, data_.arrays);
  checksum_ = work_out_checksum();
  if (data_.refit && valid_lacks_weights) weigh_like_training(data_.splits[0]);
}

void PreparedTable::weigh_like_training(const Split& split) {
  const Truth known(features_, data_.arrays, view_of(split.train));
  Mean usual;
  known.for_each(0, [&](size_t /*row*/, double /*value*/, double weight) { usual.add(weight); });
  for (const size_t row : split.valid) {
    for (float& weight : std::span(encoded_.y.data() + row * encoded_.y_columns + known.targets, known.targets))
      weight *= static_cast<float>(usual.value().value_or(1));
  }
}

Table table_of(HeldOut held_out, const Features& features, bool with_ids) {
  if (held_out.table) return *held_out.table;
  held_out.read_options.id = with_ids ? features.id : "";
  return TableReader({held_out.file}, features.schema(Encode::inputs_and_targets), held_out.read_options).read_all();
}

RowList PreparedTable::append(const Table& table, std::string_view option, const Notify& notify) {
  const Encoded rows = features_.encode(table, Encode::inputs_and_targets);
  if (rows.rows == 0) refuse("The table given to {} has no row with a target.", option);
  warn_of_surprises(rows, fmt::format("In the table given to {}", option), notify);
  if (data_.row_holders().rank() == data_.row_holders().size() - 1) {
    encoded_.append_inputs(rows, features_.inputs());
    if (encoded_.dataset().is_divided()) encoded_.held.count += rows.rows;
  }
  encoded_.y.append(encoded_.rows * encoded_.y_columns, {rows.y.data(), rows.rows * encoded_.y_columns});
  holdout_.positions.insert(holdout_.positions.end(), rows.positions.begin(), rows.positions.end());
  return row_range(std::exchange(encoded_.rows, encoded_.rows + rows.rows), rows.rows);
}

uint32_t PreparedTable::work_out_checksum() const {
  uint32_t sum = checksum_of_inputs(encoded_.dataset(), features_.inputs());
  const auto add = [&](const auto* values, size_t count) { sum = extend_crc(sum, values, count); };
  add(encoded_.y.data(), encoded_.rows * encoded_.y_columns);
  for (const FeatureColumn& column : features_.columns) {
    if (column.role == Role::ignored) continue;
    add(&column.scaling, 1);
    add(column.name.data(), column.name.size());
    for (const std::string& category : column.categories) add(category.data(), category.size());
  }
  for (const std::span<const float> weights : history_.weights) add(weights.data(), weights.size());
  for (const Split& split : data_.splits) {
    add(split.train.data(), split.train.size());
    add(split.valid.data(), split.valid.size());
  }
  return sum;
}

}  // namespace manyfit
