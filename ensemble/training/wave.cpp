#include "ensemble/training/wave.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "ensemble/training/member_settings.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

/// Long enough for the wait at its end not to matter, and short enough for Ctrl-C.
constexpr double kRoundSeconds = 0.25;
/// Enough steps to be worth bringing a member into the cache for.
constexpr double kWorthwhileSteps = 32;
/// A member can blow up without overflowing. It counts as diverged if it ends this many times worse than it began.
constexpr double kBlowUp = 100;

std::optional<double> if_finite(double value) { return std::isfinite(value) ? std::optional(value) : std::nullopt; }

}  // namespace

Wave::Wave(Roster& roster, std::span<const size_t> members) : roster_(roster) {
  const Job& job = roster.job();
  std::map<uint32_t, std::vector<size_t>> by_network;
  for (const size_t member : members) {
    by_network[roster.model().members[member].network].push_back(courses_.size());
    courses_.push_back({member});
  }
  for (const auto& [network, own] : by_network) {
    StackSpec spec{roster.model().networks[network], job.loss(), job.dataset()};
    spec.members.reserve(own.size());
    for (const size_t index : own) {
      Course& course = courses_[index];
      const Options& options = roster.options(course.member);
      const int id = record(course).id;
      course = {course.member, engines_.size(), spec.members.size(), options.epochs[id], options.patience[id]};
      spec.members.push_back(member_of(options, id, view_of(job.split().train), view_of(job.split().valid)));
    }
    engines_.push_back(roster.placement(network).backend.make(std::move(spec)));
    engines_.back()->initialize();
  }
  for (Course& course : courses_) {
    if (course.epochs == 0) end(course, Status::finished);
  }
}

void Wave::train() {
  std::deque<Course*> waiting;
  for (Course& course : courses_) {
    if (!course.ended) waiting.push_back(&course);
  }
  while (!waiting.empty() && !roster_.monitor().must_stop()) {
    const std::vector<Turn> turns = plan_round(waiting);
    const auto start = std::chrono::steady_clock::now();
    parallel_for(turns.size(), [&](size_t i, int /*worker*/) { take_turn(turns[i]); });
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

    double work = 0;
    for (const Turn& turn : turns) {
      work += turn.work;
      for (Course* course : turn.courses) {
        report(*course);
        if (!course->ended) waiting.push_back(course);
      }
    }
    round_work_ = work * kRoundSeconds / std::max(took.count(), 1e-6);
  }
}

/// Shares one round's work among all who wait or, if that would leave each too little, among those at the front.
std::vector<Wave::Turn> Wave::plan_round(std::deque<Course*>& waiting) const {
  const size_t fewest = size_t{2} * thread_count();
  const double equal_share = round_work_ / static_cast<double>(waiting.size());
  std::vector<Turn> turns(engines_.size());
  double planned = 0;
  for (size_t taken = 0; !waiting.empty() && (planned < round_work_ || taken < fewest); ++taken) {
    Course* course = waiting.front();
    waiting.pop_front();
    const double cost = roster_.step_cost(course->member);
    const double share =
        std::max(equal_share, std::min(kWorthwhileSteps * cost, round_work_ / static_cast<double>(fewest)));
    const int64_t steps = std::clamp<int64_t>(static_cast<int64_t>(share / cost), 1, steps_to_next_check(*course));

    Turn& turn = turns[course->stack];
    turn.stack = course->stack;
    turn.courses.push_back(course);
    turn.segments.push_back({course->slot, steps});
    turn.work += cost * static_cast<double>(steps);
    planned += cost * static_cast<double>(steps);
  }
  std::erase_if(turns, [](const Turn& turn) { return turn.courses.empty(); });
  std::ranges::sort(turns, std::greater(), &Turn::work);  // the longest first, so that the cores finish together
  return turns;
}

int64_t Wave::steps_to_next_check(const Course& course) const {
  const Member& member = state(course);
  if (member.step == 0) return 1;  // for first_loss
  const int epoch = course.patience > 0 ? epochs_done(course) + 1 : course.epochs;
  return epoch * member.steps_per_epoch() - member.step;
}

void Wave::take_turn(const Turn& turn) {
  Engine& engine = *engines_[turn.stack];
  engine.advance(turn.segments);

  std::vector<Course*> watched;
  std::vector<size_t> slots;
  for (Course* course : turn.courses) {
    const Member& member = state(*course);
    if (member.step == 1) course->first_loss = member.epoch_loss.mean();
    if (!std::isfinite(member.epoch_loss.sum)) {
      end(*course, Status::diverged);
    } else if (course->patience == 0) {
      course->train_loss = member.epoch_loss.mean();
      if (epochs_done(*course) == course->epochs) end(*course, Status::finished);
    } else if (member.step % member.steps_per_epoch() == 0) {
      watched.push_back(course);
      slots.push_back(course->slot);
    }
  }
  if (watched.empty()) return;

  const std::vector<LossSum> losses = engine.validate(slots);
  slots.clear();
  for (size_t i = 0; i < watched.size(); ++i) {
    if (judge_epoch(*watched[i], losses[i].mean())) slots.push_back(watched[i]->slot);
  }
  engine.keep_best(slots);
}

bool Wave::judge_epoch(Course& course, double valid_loss) {
  if (!std::isfinite(valid_loss)) {
    end(course, Status::diverged);
    return false;
  }
  const int epoch = epochs_done(course);
  const bool best = course.best_epoch == 0 || valid_loss < course.best_loss;
  if (best) {
    course.best_loss = valid_loss;
    course.best_epoch = epoch;
    course.train_loss = state(course).epoch_loss.mean();
  }
  if (epoch == course.epochs) {
    end(course, Status::finished);
  } else if (epoch - course.best_epoch >= course.patience) {
    end(course, Status::stopped);
  }
  return best;
}

void Wave::end(Course& course, Status status) {
  const bool blew_up = course.train_loss > kBlowUp * std::max(course.first_loss, roster_.job().trivial_loss());
  record(course).status = blew_up ? Status::diverged : status;
  course.ended = true;
}

void Wave::report(const Course& course) const {
  const Member& member = state(course);
  const double done =
      course.ended ? 1
                   : static_cast<double>(member.step) / static_cast<double>(course.epochs * member.steps_per_epoch());
  const double loss = course.patience > 0 ? course.best_loss : course.train_loss;
  roster_.monitor().note(course.member, done, record(course).status == Status::diverged ? kNone : loss,
                         course.patience > 0);
}

int Wave::epochs_done(const Course& course) const {
  return static_cast<int>(state(course).step / state(course).steps_per_epoch());
}

void Wave::collect() {
  std::vector<Turn> unscored(engines_.size());
  for (Course& course : courses_) {
    if (!course.ended) end(course, Status::stopped);
    if (course.best_epoch == 0 && state(course).valid.count > 0) unscored[course.stack].courses.push_back(&course);
  }
  for (size_t stack = 0; stack < engines_.size(); ++stack) {
    std::vector<size_t> slots;
    for (const Course* course : unscored[stack].courses) slots.push_back(course->slot);
    if (slots.empty()) continue;
    const std::vector<LossSum> losses = engines_[stack]->validate(slots);
    for (size_t i = 0; i < slots.size(); ++i) unscored[stack].courses[i]->best_loss = losses[i].mean();
  }
  for (Course& course : courses_) collect(course);
}

void Wave::collect(Course& course) {
  TrainedMember& member = record(course);
  Engine& engine = *engines_[course.stack];
  member.epochs = epochs_done(course);
  if (member.status != Status::diverged) {
    member.weights.resize(engine.network().parameters());
    engine.read(course.best_epoch > 0 ? Part::best_weights : Part::weights, course.slot, member.weights);
    if (!std::ranges::all_of(member.weights, [](float weight) { return std::isfinite(weight); })) {
      member.status = Status::diverged;
      member.weights = std::vector<float>();
    }
  }
  if (member.status != Status::diverged) {
    if (course.best_epoch > 0) member.best_epoch = course.best_epoch;
    member.train_loss = if_finite(course.train_loss);
    member.valid_loss = if_finite(course.best_loss);
  }
  report(course);
}

void train_in_waves(Roster& roster, std::vector<size_t> members) {
  const auto network_of = [&](size_t member) { return roster.model().members[member].network; };
  std::ranges::stable_sort(members, std::less(), network_of);
  double capacity = 1;
  for (std::span left(members); !left.empty();) {
    size_t count = 0;
    for (double full = 0; count < left.size(); ++count) {
      full += 1 / static_cast<double>(roster.placement(network_of(left[count])).wave_size);
      if (count > 0 && full > capacity + 1e-9) break;
    }
    std::optional<Wave> wave;
    try {
      wave.emplace(roster, left.first(count));
    } catch (const std::bad_alloc&) {
      if (count == 1) throw;
      capacity /= 2;
      continue;
    }
    wave->train();
    wave->collect();
    left = left.subspan(count);
    if (roster.monitor().stopped()) return;
  }
}

}  // namespace manyfit
