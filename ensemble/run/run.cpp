#include "ensemble/run/run.hpp"

#include <fmt/ranges.h>

#include <manyfit/detail/atomic_file.hpp>
#include <manyfit/detail/rescue.hpp>

#include "ensemble/assessment/conclusion.hpp"
#include "ensemble/assessment/groups/group_conclusion.hpp"
#include "ensemble/assessment/threshold_rows.hpp"
#include "ensemble/model/model_file.hpp"
#include "ensemble/model/stored_network.hpp"
#include "ensemble/own/own_code.hpp"
#include "ensemble/prediction/prediction_csv.hpp"
#include "ensemble/run/warnings.hpp"
#include "ensemble/training/placement/devices.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

Spelling options_that_matter(const Options& options) {
  Spelling all = spelled(options);
  Spelling kept = defining_options(options);
  for (const char* name : {"members", "first_id", "time_budget"}) kept.insert(all.extract(name));
  if (options.per_device_batch) {
    for (const char* name : {"devices", "split"}) kept.insert(all.extract(name));
  }
  return kept;
}

std::optional<Checkpoint> checkpoint_to_resume(const Options& options) {
  if (!options.resume || !has_contents(options.checkpoint)) return std::nullopt;
  return std::optional<Checkpoint>(std::in_place, options.checkpoint);
}

/// Options know the user's graphs only by their names.
uint32_t checksum_of_code(const detail::OwnCode& code, const Features& features) {
  uint32_t sum = 0;
  const auto add = [&](const graph::Computation& computation) {
    const auto [json, constants] = stored_graph(Network(computation));
    const std::string text = json.dump();
    sum = extend_crc(extend_crc(sum, text.data(), text.size()), constants.data(), constants.size());
  };
  for (const auto& [name, network] : code.networks) add(network->in_training());
  if (features.own_loss.graph) add(features.own_loss.graph->computation());
  return sum;
}

/// A member that finished goes on if it has more epochs now, unless its patience would have run out at that point.
/// Returns whether it goes on.
bool extend(MemberState& member) {
  if (member.status != Status::finished || member.epochs == member.settings->epochs) return false;
  member.status = Status::stopped;
  member.ended = member.best_epoch && member.epochs - *member.best_epoch >= member.settings->patience;
  return !member.ended;
}

std::vector<std::string> devices_of_all_ranks(std::vector<std::string> own) {
  if (world().size() == 1) return own;
  for (std::string& name : own) name = fmt::format("rank{}/{}", world().rank(), name);
  return world().concatenate(own);
}

}  // namespace

Run::Run(Table table, const Options& options, const Callbacks& callbacks, bool is_sweep)
    : monitor_(callbacks, options.time_limit),
      given_(options_that_matter(options)),
      settings_(resolve(checked(options))),
      stored_(checkpoint_to_resume(options)),
      initial_(options.init),
      table_(std::move(table), options, callbacks.notify, initial_.added_to(stored_ ? stored_->history() : History())),
      enrolment_(model_, table_.data(), table_.options()),
      trainer_(table_.data(), settings_,
               {.keeps_stand_ins = table_.history().rules == Rules::current,
                .refits = table_.data().refits(),
                .checkpoints = !options.checkpoint.empty(),
                .extends = !options.checkpoint.empty() && !is_sweep,
                .initial_weights = table_.history().weights}) {
  // A clash of names is better found now than at the first prediction.
  const PredictionCsv columns(table_.features(), {}, table_.features().id);
  check_threshold_rows(table_, callbacks.notify);
  monitor_.decide_with(table_.data().row_holders());
  model_.features = table_.features();
  model_.options = defining_options(without_sweep(table_.options()));
  model_.source = options.source;
  model_.recipe = table_.options().recipe;
  model_.seed = options.seed;
  model_.data_checksum = table_.checksum();
  model_.folds = table_.data().of_group(0).splits.size();
  if (!options.internal.own_code) return;
  checksum_of_code_ = checksum_of_code(*options.internal.own_code, model_.features);
  for (const auto& [name, network] : options.internal.own_code->networks) {
    if (const std::string& remark = network->initial().remark(); !remark.empty() && options.init.empty())
      monitor_.tell("The network {} {}.", excerpt(name), remark);
  }
}

std::span<const TrialRecord> Run::stored_trials() const {
  return stored_ ? std::span(stored_->header().search.trials) : std::span<const TrialRecord>();
}

Scoring Run::scoring(size_t most_rows) const {
  return {table_.data(), scoring_request(settings_, model_.devices), {}, most_rows};
}

std::string Run::shortage(std::span<const Options> options, size_t count, bool pauses) {
  double bytes = 0;
  for (const Options& own : options) bytes += sizeof(float) * enrolment_.parameters_of(own, count);
  // Beside the loop's copies there is one for scoring, whose buffers grow with the members up to a bound.
  constexpr double kMostForScoring = 48e6;
  const Policy& policy = trainer_.policy();
  const bool stops_early =
      std::ranges::any_of(options, [](const Options& own) { return std::ranges::max(own.patience.values()) > 0; });
  const bool averages =
      std::ranges::any_of(options, [](const Options& own) { return std::ranges::max(own.average.values()) > 0; });
  const int copies = policy.copies(stops_early, pauses || policy.checkpoints, averages) + 1 + (policy.refits ? 1 : 0);
  const double needed = copies * bytes + std::min(2 * bytes, kMostForScoring);
  const auto free = static_cast<double>(available_memory());
  if (needed <= free) return "";
  return fmt::format("The weights of {} members take {}, the job needs {}, and {} is free.", options.size() * count,
                     format_bytes(bytes), format_bytes(needed), format_bytes(free));
}

std::vector<size_t> Run::enrol(std::span<const Options> options, size_t count, bool pauses) {
  if (const std::string lack = shortage(options, count, pauses); !lack.empty())
    refuse("{} Use fewer members or a smaller {}.", lack, options[0].network ? "⟦network⟧" : "⟦hidden⟧");
  std::vector<size_t> members;
  for (const Options& own : options) std::ranges::copy(enrolment_.add(own, count), std::back_inserter(members));
  initial_.check(model_, members);
  expect_new_members();
  return members;
}

void Run::expect_new_members() {
  for (size_t member = monitor_.expected(); member < model_.members.size(); ++member)
    monitor_.expect(model_.members[member].settings->epochs * model_.epoch_cost(member));
}

CheckpointHeader Run::header() const {
  const Options& options = table_.options();
  Spelling identifying = defining_options(options);
  identifying["first_id"] = std::to_string(options.first_id);
  if (options.per) identifying["members"] = options.get("members");  // more would move the later groups' places
  if (checksum_of_code_) identifying[kCodeOption] = std::to_string(*checksum_of_code_);
  for (const auto& [name, rows] :
       {std::pair{"valid", &options.valid}, {"test", &options.test}, {"calibration", &options.calibration}}) {
    if (!rows->fraction) identifying.erase(name);
  }
  return {identifying,
          table_.data().arrays.rows,
          table_.checksum(),
          enrolment_.size(),
          search_,
          table_.history().rules,
          table_.groups() != nullptr ? table_.groups()->recipes() : GroupRecipes()};
}

void Run::resume() {
  const Options& options = table_.options();
  const std::filesystem::path& path = options.checkpoint;
  if (path.empty()) {
    if (options.resume || options.checkpoint_every)
      refuse("{} needs a file for ⟦checkpoint⟧.", options.resume ? "⟦resume⟧" : "⟦checkpoint_every⟧");
    return;
  }
  if (world().rank() == 0) detail::check_writable(path);
  if (stored_) return read_checkpoint();
  if (!has_contents(path)) return;
  if (world().rank() == 0 && !is_checkpoint(path))
    refuse("{} exists and is not a checkpoint. Remove it, or name another ⟦checkpoint⟧.", path.string());
  monitor_.tell("{} will be replaced. To go on from it instead, give ⟦resume⟧.", path.string());
}

void Run::read_checkpoint() {
  stored_->require_same_run(header(), model_.members);
  const auto read = [&](size_t position) -> MemberState& {
    MemberState& member = model_.members[position];
    stored_->read_next(member, model_.parameters(position));
    expect_new_members();
    monitor_.note(position, member.ended ? 1 : member.epochs / std::max(1.0, 1.0 * member.settings->epochs), NAN,
                  false);
    return member;
  };
  bool extended = false;
  for (size_t member = 0; member < stored_->header().members; ++member) extended |= extend(read(member));
  // With more epochs, validation may choose others, and the refits start anew.
  while (trainer_.policy().refits && !extended && stored_->has_next())
    read(enrolment_.add_refit(stored_->original_of_next(), is_in_time(table_.options())));
  search_ = stored_->header().search;
  stored_.reset();
  has_checkpoint_ = true;
}

void Run::save_checkpoint() {
  if (settings_.checkpoint.empty() || world().rank() != 0) return;
  try {
    write_checkpoint(settings_.checkpoint, header(), model_.members);
    has_checkpoint_ = true;
  } catch (const Error& error) {
    monitor_.tell("{} Training goes on without this checkpoint.", error.what());
  } catch (const std::bad_alloc&) {
    monitor_.tell("Memory ran out for the checkpoint. Training goes on without it.");
  }
}

void Run::require_same_on_all_ranks() const {
  if (world().size() == 1) return;
  const std::hash<std::string> hash;
  world().require_same(hash(table_.options().init.string()), "paths for ⟦init⟧", "Give all the same.");
  world().require_same(hash(fmt::format("{}{}", model_.members.size(), header().options)), "options",
                       "Give all the same command.");
  world().require_same_data(table_.checksum());
}

void Run::weigh(double fraction) {
  const bool refits_all = trainer_.policy().refits && search_.trials.empty();  // a sweep refits only the few it keeps
  trainer_.placer().weigh(model_, refits_all ? 2 : 1, fraction);
}

void Run::train(const std::vector<size_t>& members, double fraction) {
  weigh(1);
  try {
    while (trainer_.train_leg(model_, members, fraction, monitor_)) save_checkpoint();
  } catch (const std::exception&) {
    if (has_checkpoint_) monitor_.tell("Training has failed. The checkpoint is intact, and ⟦resume⟧ goes on from it.");
    throw;
  }
}

/// One whose refit does not end well stays as it was.
void Run::refit() {
  std::vector<size_t> refits;
  for (size_t member = 0; trainer_.policy().refits && member < enrolment_.size(); ++member) {
    const MemberState& own = model_.members[member];
    if (own.share > 0 && own.epochs > 0 && table_.data().of_group(own.group).refits())
      refits.push_back(enrolment_.add_refit(member, is_in_time(table_.options())));
  }
  expect_new_members();
  if (!refits.empty() && !monitor_.stopped()) {
    for (size_t member = 0; member < enrolment_.size(); ++member) monitor_.set_elsewhere(member, true);
    train(refits);
    monitor_.report();
  }
  if (const size_t failed = refits.size() - enrolment_.adopt_refits(); failed > 0) {
    monitor_.tell(
        "The refit {} for {} of {}. Those are saved as they were validated, and have not seen their validation rows.",
        monitor_.stopped() ? "was cut short" : "diverged", failed, counted(refits.size(), "member"));
  }
}

void Run::conclude_members() {
  const Options& of_run = table_.options();
  const PreparedGroups* groups = table_.groups();
  const auto conclude_one = [&](Model& model, const Scoring& where, const PreparedTable& table, Monitor& monitor) {
    if (groups != nullptr) account_for_failures(model.members, model.features.scale, monitor);
    conclude(model, where, table.holdout(),
             {.temperature = table.options().temperature.value_or(1),
              .balances = resolve(of_run).recipe == Recipe::tuned && table.history().rules == Rules::current &&
                          model.features.target_scaling == TargetScaling::usual,
              .scores_all_rows = !of_run.oof.empty(),
              .has_checkpoint = !of_run.checkpoint.empty(),
              .models = groups != nullptr ? static_cast<double>(groups->groups().size()) : 1},
             monitor);
    if (model.features.threshold.chooses() && model.thresholds.empty()) {
      monitor.tell(
          "No ⟦threshold⟧ was chosen, for want of scored rows with both classes, so the likelier class is predicted. "
          "To predict, you can still give a probability.");
    }
  };
  if (groups == nullptr) return conclude_one(model_, scoring(), table_, monitor_);
  conclude_groups(model_, *groups, conclude_one, monitor_);
}

Model Run::finish(Leaderboard leaderboard) {
  const Options& options = table_.options();
  if (leaderboard.trials.empty()) initial_.pass_on_shares(model_);
  refit();
  for (MemberState& member : model_.members) member.retire();
  model_.leaderboard = std::move(leaderboard);
  model_.drop_unused();
  model_.devices = devices_of_all_ranks(std::move(model_.devices));
  conclude_members();
  if (!model_.leaderboard.trials.empty()) {
    model_.sweep_options = given_;
    for (MemberState& member : model_.members) member.stand_ins = std::vector<float>();  // a sweep cannot be merged
  }
  model_.complete = !monitor_.stopped();
  if (!model_.complete && !options.checkpoint.empty()) {
    monitor_.tell("{}", has_checkpoint_ ? "Training has not reached its end. ⟦resume⟧ goes on from the checkpoint."
                                        : "Training has not reached its end, and no checkpoint could be written. "
                                          "⟦init⟧ goes on from the model's weights.");
  }
  const bool has_company = table_.data().row_holders().size() > 1;
  if (!options.oof.empty() && !model_.out_of_fold.positions.empty() && world().rank() == 0)
    deliver_out_of_fold(model_, options.oof, monitor_, !has_company);  // ranks can only listen together

  // The failure must reach someone, and ranks that wait for this one must be sent away.
  if (!model_.failure.empty() && (!monitor_.has_listener() || has_company))
    fail("{} {}", model_.failure, detail::rescue_model({}, [&](const auto& path) { save_model(model_, path); }));
  return std::move(model_);
}

}  // namespace manyfit
