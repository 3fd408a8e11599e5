#include "ensemble/training/job.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/file_names.hpp>

#include "ensemble/features/bounds.hpp"
#include "ensemble/features/evenness.hpp"
#include "ensemble/options/loss_options.hpp"
#include "ensemble/options/option_table.hpp"
#include "ensemble/options/recipe.hpp"
#include "ensemble/prediction/mean.hpp"
#include "ensemble/prediction/prediction_csv.hpp"
#include "ensemble/prediction/truth.hpp"
#include "ensemble/training/divided_rows.hpp"
#include "ensemble/training/where.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/spread.hpp"
#include "lib/io/table_reader.hpp"
#include "lib/math/loss.hpp"

namespace manyfit {
namespace {

/// A list of names is cut at commas, but a column's own name may have one.
std::vector<std::string> rejoined(const std::vector<std::string>& pieces, const Table& table) {
  std::vector<std::string> names;
  for (size_t first = 0, next = 1; first < pieces.size(); first = next++) {
    names.push_back(pieces[first]);
    std::string joined = pieces[first];
    for (size_t last = first + 1; last < pieces.size() && !table.find(names.back()); ++last) {
      if (!table.find(joined += "," + pieces[last])) continue;
      names.back() = joined;
      next = last + 1;
    }
  }
  return names;
}

FeatureOptions feature_options(const Options& options, const Table& table) {
  std::vector<std::string> ignore = rejoined(options.ignore, table);
  for (const std::string& name : dividing_columns(options)) {
    if (!table.find(name)) continue;
    if (std::ranges::any_of(options.target,
                            [&](const std::string& target) { return table.find(target) == table.find(name); })) {
      refuse("'{}' is a target, so it cannot also divide the rows. Name another column for --group or --fold-column.",
             name);
    }
    ignore.push_back(name);
  }
  return {.target = rejoined(options.target, table),
          .ignore = ignore,
          .categorical = rejoined(options.categorical, table),
          .task = options.task ? std::optional(parse_choice<Task>("--task", *options.task)) : std::nullopt,
          .scale = parse_choice<Scale>("--scale", options.scale.value_or("")),
          .loss = requested_loss(options),
          .weight = options.weight,
          .offset = options.offset,
          .exposure = options.exposure,
          .class_weight = options.class_weight,
          .category_embedding = options.category_embedding.value_or(0)};
}

double loss_of_zeros(const Features& features, const Dataset& data) {
  const Objective& objective = features.objective;
  if (objective.loss == Loss::cross_entropy) return std::log(static_cast<double>(features.outputs()));
  // On any member's own rows, whatever the others hold.
  if (objective.loss == Loss::mse && (features.scale == Scale::standard || features.scale == Scale::smooth)) return 1;
  std::vector<double> outputs(features.outputs());
  LossSum total;
  with_loss(objective, static_cast<int>(outputs.size()), [&](auto loss) {
    for (const float* y = data.y; y != data.y + features.rows * data.y_columns; y += data.y_columns) {
      std::ranges::fill(outputs, 0);
      total.add({loss(Strided<double>{outputs.data()}, y, 0.0),
                 objective.weight_of(y, static_cast<int>(features.targets.size()))});
    }
  });
  return objective.loss == Loss::gaussian ? std::max(total.mean(), 1.0) : total.mean();  // that one can be negative
}

Spelling options_that_matter(const Options& options) {
  Spelling all = spelled(options);
  Spelling kept = defining_options(options);
  for (const char* name : {"members", "first_id"}) kept.insert(all.extract(name));
  if (options.per_device_batch) {
    for (const char* name : {"devices", "split"}) kept.insert(all.extract(name));
  }
  return kept;
}

void warn_of_surprises(const Encoded& rows, std::string_view where, const Notify& notify) {
  const std::string message = rows.surprises.message();
  if (notify && !message.empty()) notify(fmt::format("{}: {}", where, message));
}

}  // namespace

Job::Job(Table table, const Options& options, const Notify& notify, Beginning beginning)
    : given_options_(options_that_matter(options)),
      beginning_(std::move(beginning)),
      validation_table_rows_(table.rows()),
      row_devices_(splits_data(options) ? world().total(backend_requests(options).size()) : 1),
      warm_start_(options.init.empty() ? std::nullopt : std::optional<WarmStart>(options.init)) {
  if (is_spread(data_of(table)) && divides_rows()) {
    // Every rank must read the same cells in the same order: on one thread, and whether or not it tells its user.
    with_threads(1, [&] {
      const ReadingTogether together;
      study(
          table, options, notify ? notify : [](const std::string& /*message*/) {});
    });
  } else {
    study(table, options, notify);
  }

  if (row_holders().size() > 1) {
    data_ = encode_among_ranks(features_, std::move(table));
  } else {
    data_ = features_.encode(std::move(table), Encode::inputs_and_targets);
  }
  if (warm_start_) warn_of_surprises(data_, "For the model given to --init", notify);
  table_rows_ = data_.rows;
  if (data_.rows == validation_table_rows_) {
    in_place_ = data_.rows;
    data_.positions = RowList();
  }
  const bool valid_lacks_weights = options_.valid && !options_.valid.fraction && add_validation_table(notify);
  if (options_.test && !options_.test.fraction) rows_.test = append(table_of(options_.test), "--test", notify);
  if (options_.calibration && !options_.calibration.fraction)
    rows_.calibration = append(table_of(options_.calibration), "--calibration", notify);
  trivial_loss_ = loss_of_zeros(features_, dataset());
  checksum_ = work_out_checksum();
  if (rows_.refit && valid_lacks_weights) weigh_like_training(rows_.splits[0]);
  for (Split& split : rows_.splits) split.row_weight = row_weight_of(split.train);
  if (rows_.refit) rows_.refit->row_weight = row_weight_of(rows_.refit->train);

  options_ = completed(options);
  if (!options_.oof.empty()) {
    if (!validates()) refuse("--oof needs rows that members did not train on. {}.", how_to_validate(options));
    detail::check_csv_name(options_.oof);
    if (world().rank() == 0) detail::check_writable(options_.oof);
  }
  if (options.temperature == 0 && !validates())
    refuse("--temperature 0 needs validation rows to fit it on. {}.", how_to_validate(options));
  if (notify) warn_of_flattery(options, notify);
  if (notify && features_.objective.label_smoothing > 0 && evenness_ < kUneven) {
    notify(
        "--label-smoothing lifts a rare class's probability far above its rate, and no temperature undoes that. For "
        "true probabilities, give --label-smoothing 0.");
  }
  if (notify && options.per_device_batch) describe_global_batch(options, notify);
}

void Job::study(const Table& table, const Options& options, const Notify& notify) {
  FeatureOptions wanted = feature_options(with_recipe(with_history(options)), table);
  wanted.knows_classes = warm_start_.has_value();
  features_ = Features::choose(table, wanted, notify);
  if (rules() == Rules::current) bound_columns(features_, table, notify);
  features_.fit_weight_unit(table);
  evenness_ = evenness_of(features_, table);
  options_ = with_own_recipe(options);
  set_constants(features_.objective, options_);
  if (warm_start_) features_ = warm_start_->adopt(features_);
  const PredictionCsv columns(features_);  // a clash of names is better found now than at the first prediction
  if (features_.rows > Permutation::kMaxSize) {
    refuse("The table has {} rows, and at most {} can be trained on.", features_.rows, Permutation::kMaxSize);
  }
  rows_ = resample(table, options_, features_, rules(), notify);
}

bool Job::add_validation_table(const Notify& notify) {
  const Table valid = table_of(options_.valid);
  validation_table_rows_ = valid.rows();
  Split& split = rows_.splits[0];
  split.valid = append(valid, "--valid", notify);
  // The table need not name its groups or times, but rows that belong together mostly stand together.
  halve(split, {.time = options_.group || is_in_time(options_) ? row_range(0, data_.rows) : RowList()});
  if (rows_.refit) rows_.refit->train.insert(rows_.refit->train.end(), split.valid.begin(), split.valid.end());
  const std::optional<size_t> weight = features_.weight_column();
  return weight && !valid.find(features_.columns[*weight].name);
}

void Job::weigh_like_training(const Split& split) {
  const Truth known(features_, dataset(), view_of(split.train));
  Mean usual;
  known.for_each(0, [&](size_t /*row*/, double /*value*/, double weight) { usual.add(weight); });
  for (const size_t row : split.valid) {
    for (float& weight : std::span(data_.y.data() + row * data_.y_columns + known.targets, known.targets))
      weight *= static_cast<float>(usual.value().value_or(1));
  }
}

double Job::row_weight_of(const RowList& rows) const {
  if (!features_.objective.weighted) return 1;
  const Dataset data = dataset();
  double sum = 0;
  for (const size_t row : rows)
    sum += features_.objective.weight_of(data.y + row * data.y_columns, static_cast<int>(features_.targets.size()));
  return sum / static_cast<double>(rows.size());
}

void Job::warn_of_flattery(const Options& given, const Notify& notify) const {
  if (validates() || given.valid || parse_choice<Recipe>("--recipe", options_.recipe) != Recipe::tuned) return;
  notify(given.row_sets.empty() ? "The table is too small to hold rows out, so its scores and spread flatter. --folds "
                                  "5 holds some out anyway."
                                : "The row_sets have no validation rows, so the scores and the spread are those of "
                                  "training rows, and flatter.");
}

bool Job::balances() const {
  return parse_choice<Recipe>("--recipe", options_.recipe) == Recipe::tuned && rules() == Rules::current;
}

void Job::describe_global_batch(const Options& given, const Notify& notify) const {
  const size_t batch = options_.batch_size[0];
  const std::string rate =
      given.vary.empty() ? fmt::format("the rate is {:g}", fmt::join(options_.lr.values(), "/"))
                         : fmt::format("each trial's rate is multiplied by {:g}", rate_factor(given, row_devices_));
  notify(fmt::format("On {} the batch is {}, an epoch has {}, and {}.", counted(row_devices_, "device"),
                     counted(batch, "row"), counted((splits()[0].train.size() + batch - 1) / batch, "step"), rate));
}

Division Job::division(size_t devices) const {
  const size_t first = data_.held.first;
  const size_t end = first + std::min(data_.rows, data_.held.count);
  // The rows of further tables are not trained on, so the last device has them on top of its share.
  const auto start = [&](size_t device) {
    return device == devices ? end : first + (std::min(end, table_rows_) - first) * device / devices;
  };
  Division division{{}, &row_holders(), static_cast<size_t>(options_.accumulate)};
  for (size_t device = 0; device < devices; ++device)
    division.rows.push_back({start(device), start(device + 1) - start(device)});
  return division;
}

Options Job::with_history(const Options& options) const {
  Options filled = warm_start_ ? warm_start_->fill(options) : options;
  const bool chose_validation = options.valid || has_folds(options) || options.bootstrap;
  for (const auto& [name, value] : beginning_.recipe) {
    const bool is_settled = ((name == "valid" || name == "folds") && chose_validation) ||
                            ((name == "lr" || name == "batch_size") && options.per_device_batch);
    if (!is_settled && filled.get(name).empty()) filled.set(name, value);
  }
  return checked(std::move(filled));
}

Options Job::with_own_recipe(const Options& options) const {
  Options complete =
      with_recipe(with_history(options), {features_.rows, features_.input_counts().numbers, features_.task, evenness_});
  if (beginning_.lacks_refit && !options.refit) complete.refit.reset();
  return complete;
}

Options Job::completed(const Options& options) const {
  Options complete = with_global_batch(with_own_recipe(options), options, row_devices_);
  if (!options.members && has_folds(options) && !warm_start_ && !beginning_.recipe.contains("members"))
    complete.members = splits().size();
  if (!validates() && std::ranges::max(complete.patience.values()) > 0) {
    if (options.patience) refuse("--patience needs validation rows to watch. {}.", how_to_validate(options));
    complete.patience = 0;
  }
  return complete;
}

std::shared_ptr<const Split> Job::rows_of(int id, bool refit) const {
  if (!options_.bootstrap) return {std::shared_ptr<void>(), &split_of(id, refit)};
  Split drawn = bootstrap(split_of(id, refit), {options_.seed, static_cast<uint32_t>(id)});
  if (refit) drawn = {.train = std::move(drawn.train), .rescale = std::move(drawn.rescale)};
  drawn.row_weight = row_weight_of(drawn.train);
  return std::make_shared<Split>(std::move(drawn));
}

Table Job::table_of(const HeldOut& held_out) const {
  if (held_out.table) return *held_out.table;
  return TableReader({held_out.file}, features_.schema(Encode::inputs_and_targets), held_out.read_options).read_all();
}

RowList Job::append(const Table& table, std::string_view flag, const Notify& notify) {
  const Encoded rows = features_.encode(table, Encode::inputs_and_targets);
  if (rows.rows == 0) refuse("The table given to {} has no row with a target.", flag);
  warn_of_surprises(rows, fmt::format("In the table given to {}", flag), notify);
  if (row_holders().rank() == row_holders().size() - 1) {
    data_.x.append((data_.rows - data_.held.first) * features_.inputs(),
                   {rows.x.data(), rows.rows * features_.inputs()});
    if (dataset().is_divided()) data_.held.count += rows.rows;
  }
  data_.y.append(data_.rows * data_.y_columns, {rows.y.data(), rows.rows * data_.y_columns});
  data_.positions.insert(data_.positions.end(), rows.positions.begin(), rows.positions.end());
  return row_range(std::exchange(data_.rows, data_.rows + rows.rows), rows.rows);
}

uint32_t Job::work_out_checksum() const {
  uint32_t sum = checksum_of_inputs(dataset(), features_.inputs());
  const auto add = [&](const auto* values, size_t count) { sum = extend_crc(sum, values, count); };
  add(data_.y.data(), data_.rows * data_.y_columns);
  for (const FeatureColumn& column : features_.columns) {
    if (column.role == Role::ignored) continue;
    add(&column.scaling, 1);
    add(column.name.data(), column.name.size());
    for (const std::string& category : column.categories) add(category.data(), category.size());
  }
  for (int id = 0; warm_start_ && id < warm_start_->members(); ++id)
    add(warm_start_->weights(id).data(), warm_start_->weights(id).size());
  for (const Split& split : splits()) {
    add(split.train.data(), split.train.size());
    add(split.valid.data(), split.valid.size());
  }
  return sum;
}

size_t Job::dataset_bytes() const { return (data_.x.size() + data_.y.size()) * sizeof(float); }

}  // namespace manyfit
