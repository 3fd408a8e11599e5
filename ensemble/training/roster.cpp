#include "ensemble/training/roster.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ensemble/options/option_table.hpp"
#include "ensemble/training/member_settings.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

/// Members this many ids apart have the same settings. It is capped, being of no use beyond `limit`.
size_t period_of_settings(const Options& options, size_t limit) {
  size_t period = 1;
  for (const auto& [name, length] : list_lengths(options)) {
    period = std::lcm(period, length);
    if (period >= limit) return limit;
  }
  return period;
}

/// The whole schedule in so many epochs, of which a warm-up takes at most half.
Options in_epochs(Options options, int epochs) {
  std::vector<double> warmups = options.warmup.values();
  for (double& warmup : warmups) warmup = std::min(warmup, epochs / 2.0);
  options.warmup = std::move(warmups);
  options.epochs = epochs;
  options.row_sets = std::vector<RowSet>();
  return options;
}

}  // namespace

void Standing::write_to(TrainedMember& record) const {
  const bool usable = record.status != Status::diverged;
  const auto if_known = [&](double value) {
    return usable && std::isfinite(value) ? std::optional(value) : std::nullopt;
  };
  record.best_epoch = usable && best_epoch > 0 ? std::optional(best_epoch) : std::nullopt;
  record.train_loss = if_known(train_loss);
  record.valid_loss = if_known(valid_loss);
}

Roster::Roster(const Job& job, Monitor& monitor) : job_(job), monitor_(monitor) {
  monitor.decide_with(job.row_holders());
  model_.features = job.features();
  model_.options = defining_options(without_sweep(job.options()));
  model_.source = job.options().source;
  model_.recipe = job.options().recipe;
  model_.seed = job.options().seed;
  model_.data_checksum = job.checksum();
  model_.folds = job.splits().size();
}

std::vector<size_t> Roster::enrol(const std::shared_ptr<const Options>& options, size_t count) {
  std::vector<TrainedMember>& members = model_.members;
  if (members.size() + count > Model::kMaxMembers) {
    refuse("That would be {} members, and a model holds at most {}.", members.size() + count, Model::kMaxMembers);
  }
  std::vector<size_t> positions(count);
  std::iota(positions.begin(), positions.end(), members.size());
  const size_t period = period_of_settings(*options, count);
  for (const size_t position : positions) {
    TrainedMember member{.id = job_.options().first_id + static_cast<int>(position), .status = Status::stopped};
    if (position >= positions.front() + period) {
      member.network = members[position - period].network;
      member.settings = members[position - period].settings;
    } else {
      member.network = position_of(network_of(*options, member.id, job_.features()));
      member.settings = position_of(settings_of(*options, member.id));
    }
    members.push_back(member);
    options_.push_back(options);
    if (job_.warm_start()) job_.warm_start()->check(model_.networks[member.network], member.id);
    monitor_.expect(options->epochs[member.id] * epoch_cost(position));
  }
  standings_.resize(members.size());
  return positions;
}

size_t Roster::enrol_refit(size_t original) {
  const auto [entry, is_new] = refits_.try_emplace(original, model_.members.size());
  if (!is_new) return entry->second;
  const TrainedMember& from = model_.members[original];
  int epochs = from.best_epoch.value_or(from.epochs);
  // Under drift, an epoch that has learned next to nothing often does best by chance.
  if (is_in_time(job_.options())) epochs = static_cast<int>(std::lround(std::sqrt(1.0 * epochs * from.epochs)));
  std::shared_ptr<const Options>& shortened = refit_options_[{&options(original), epochs}];
  if (!shortened) shortened = std::make_shared<Options>(in_epochs(options(original), epochs));
  model_.members.push_back({from.id, Status::stopped, from.settings, from.network});
  options_.push_back(shortened);
  standings_.emplace_back();
  originals_.push_back(original);
  monitor_.expect(epochs * epoch_cost(entry->second));
  return entry->second;
}

std::optional<size_t> Roster::original_of(size_t member) const {
  return member < enrolled() ? std::nullopt : std::optional(originals_[member - enrolled()]);
}

std::shared_ptr<const Split> Roster::rows_of(size_t member) const {
  return job_.rows_of(model_.members[member].id, member >= enrolled());
}

void Roster::inherit(size_t member, size_t parent, const std::shared_ptr<const Options>& options) {
  TrainedMember& record = model_.members[member];
  const int id = record.id;
  record = model_.members[parent];
  record.id = id;
  standings_[member] = standings_[parent];
  reassign(member, options);
  // With another batch size, the parent's count of steps would stand for another epoch.
  const size_t rows = training_rows(member);
  standings_[member].step = record.epochs * static_cast<int64_t>((rows + batch_size(member) - 1) / batch_size(member));
}

void Roster::reassign(size_t member, const std::shared_ptr<const Options>& options) {
  TrainedMember& record = model_.members[member];
  record.network = position_of(network_of(*options, record.id, job_.features()));
  record.settings = position_of(settings_of(*options, record.id));
  options_[member] = options;
}

void Roster::prune(size_t member) {
  TrainedMember& record = model_.members[member];
  if (record.status != Status::diverged) record.status = Status::pruned;
  record.weights = std::vector<float>();
  record.held_out = std::vector<float>();
  standings_[member].ended = true;
  standings_[member].parked.clear();
  monitor_.note(member, 1, record.valid_loss.value_or(Standing::kNone), true);
}

double Roster::parameters_of(const Options& options, size_t count) const {
  const size_t period = period_of_settings(options, count);
  double sum = 0;
  for (size_t i = 0; i < period; ++i) {
    const auto id = static_cast<int>(job_.options().first_id + model_.members.size() + i);
    sum += static_cast<double>(network_of(options, id, job_.features()).parameters());
  }
  return sum * static_cast<double>(count) / static_cast<double>(period);
}

Spelling identifying_options(const Job& job) {
  const Options& options = job.options();
  Spelling all = defining_options(options);
  all["first_id"] = std::to_string(options.first_id);
  for (const auto& [name, rows] :
       {std::pair{"valid", &options.valid}, {"test", &options.test}, {"calibration", &options.calibration}}) {
    if (!rows->fraction) all.erase(name);
  }
  return all;
}

namespace {

/// How often a member's weights are held outside its engine: as the result, any stand-ins and any parked vectors.
int kept_copies(const Job& job, bool pauses) {
  const bool stand_ins = job.refits() || std::ranges::max(job.options().patience.values()) > 0;
  return 1 + (stand_ins ? 2 : 0) + (pauses ? 4 : 0);
}

}  // namespace

size_t Roster::bytes_to_come(bool pauses) const {
  const int copies = kept_copies(job_, pauses);
  size_t floats = 0;
  for (size_t member = 0; member < standings_.size(); ++member) {
    const TrainedMember& record = model_.members[member];
    const size_t parameters = model_.networks[record.network].parameters();
    const size_t held = record.weights.size() + record.held_out.size() + standings_[member].parked.size() * parameters;
    if (!standings_[member].ended) floats += std::max(copies * parameters, held) - held;
  }
  return sizeof(float) * floats;
}

void check_room(const Job& job, double parameters, size_t members, bool pauses) {
  const int copies = kept_copies(job, pauses) + 1 + (job.refits() ? 1 : 0);
  const double bytes = sizeof(float) * parameters;
  // Scoring takes the rows in pieces, whose buffers grow with the members up to a bound.
  constexpr double kMostForScoring = 48e6;
  const double needed = copies * bytes + std::min(2 * bytes, kMostForScoring);
  if (const auto free = static_cast<double>(available_memory()); needed > free) {
    refuse(
        "The weights of {} members take {}, the job needs {}, and {} is free. Use fewer members or a smaller --hidden.",
        members, format_bytes(bytes), format_bytes(needed), format_bytes(free));
  }
}

double Roster::step_cost(size_t member) const {
  constexpr double kUpdateInRows = 8;
  constexpr double kRowInParameters = 100;
  const auto parameters = static_cast<double>(model_.networks[model_.members[member].network].parameters());
  return (static_cast<double>(batch_size(member)) + kUpdateInRows) * (parameters + kRowInParameters);
}

double Roster::epoch_cost(size_t member) const {
  return static_cast<double>(training_rows(member)) / static_cast<double>(batch_size(member)) * step_cost(member);
}

void Roster::weigh(double share) {
  if (weighed_ == enrolled()) return;
  const double runs = job_.refits() && search_.trials.empty() ? 2 : 1;  // a sweep refits only the few that it keeps
  std::map<uint32_t, double> longest;                                   // steps, by network
  for (; weighed_ < enrolled(); ++weighed_) {
    const TrainedMember& record = model_.members[weighed_];
    const double epochs = runs * options(weighed_).epochs[record.id];
    const auto rows = static_cast<double>(training_rows(weighed_));
    const double steps = epochs * std::ceil(rows / static_cast<double>(batch_size(weighed_)));
    work_.add_training(model_.networks[record.network], share * epochs * rows, share * steps);
    longest[record.network] = std::max(longest[record.network], steps);
  }
  const bool may_fuse = job_.options().engine != name_of(EngineKind::stacked) && !takes_portions();
  for (const auto& [network, steps] : longest) {
    work_.add_stack(model_.networks[network], steps, may_fuse);
  }
  // Only CUDA could count the GPUs, so each machine is taken to have one.
  const Means means{world().total(thread_count()), world().total(world().local_rank() == 0 ? 1 : 0),
                    world().agree(job_.options().time_limit.value_or(INFINITY))};
  case_for_cpu_ = manyfit::case_for_cpu(work_, means);
}

Roster::Placement Roster::place(std::span<const size_t> members, std::span<const BackendRequest> devices,
                                size_t result_bytes) {
  const Options& options = job_.options();
  const Division division = job_.division(devices.size());
  Workload workload{.network = model_.networks[model_.members[members.front()].network],
                    .members = members.size(),
                    .data_bytes = job_.dataset_bytes() / devices.size(),
                    .row_list_bytes = options.bootstrap ? 2 * sizeof(uint32_t) * job_.dataset().rows : 0,
                    .objective = job_.features().objective,
                    .in_portions = takes_portions(),
                    .result_bytes = result_bytes};
  for (const size_t member : members) workload.batch_size = std::max(workload.batch_size, batch_size(member));
  workload.batch_size = division.rows_at_once(workload.batch_size, job_.row_devices());

  std::vector<Backend> backends;
  for (const BackendRequest& device : devices) {
    backends.push_back(choose_backend(device, workload, [&](const std::string& warning) { monitor_.notify(warning); }));
    record_use_of(backends.back());
  }
  // The fused CPU engine takes a large batch in pieces by itself.
  const bool needs_passes = options.accumulate > 1 && backends[0].engine == EngineKind::stacked;
  Backend backend = job_.divides_rows() || needs_passes ? replicate(std::move(backends), division) : backends[0];
  const double limit = options.memory_limit ? std::clamp(*options.memory_limit * 1e9, 1.0, 1e18) : 0;
  const size_t wave_size = backend.wave_size(workload, static_cast<size_t>(limit));
  return {std::move(backend), wave_size};
}

void Roster::record_use_of(const Backend& backend) {
  const std::string engine = name_of(backend.engine);
  model_.engine = model_.engine.empty() || model_.engine == engine ? engine : "mixed";
  if (std::ranges::count(model_.devices, backend.device) == 0) model_.devices.push_back(backend.device);
  if (model_.engine_reason.empty()) model_.engine_reason = backend.reason;
  if (model_.engine == "mixed") model_.engine_reason = "each shape has the engine that suits it";
}

uint32_t Roster::position_of(Network network) {
  const auto position = std::ranges::find(model_.networks, network) - model_.networks.begin();
  if (position == std::ssize(model_.networks)) model_.networks.push_back(std::move(network));
  return position;
}

uint32_t Roster::position_of(Settings settings) {
  const auto [entry, is_new] = settings_positions_.try_emplace(settings, model_.settings.size());
  if (is_new) model_.settings.push_back(std::move(settings));
  if (model_.settings.size() > Model::kMaxSettings) {
    refuse("The members have more than {} different settings, which is the most that a model holds.",
           Model::kMaxSettings);
  }
  return entry->second;
}

size_t Roster::training_rows(size_t member) const {
  return job_.split_of(model_.members[member].id, member >= enrolled()).train.size();
}

size_t Roster::batch_size(size_t member) const {
  return std::min<size_t>(options(member).batch_size[model_.members[member].id], training_rows(member));
}

}  // namespace manyfit
