#include "ensemble/training/wave.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>

#include "ensemble/training/blow_up.hpp"
#include "ensemble/training/checkpoint.hpp"
#include "ensemble/training/member_settings.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

/// Long enough for the wait at its end not to matter, and short enough for Ctrl-C.
constexpr double kRoundSeconds = 0.25;
/// Enough steps to be worth bringing a member into the cache for.
constexpr double kWorthwhileSteps = 32;

}  // namespace

int Wave::pause_of(Roster& roster, size_t member, double share) {
  const int epochs = roster.options(member).epochs[roster.model().members[member].id];
  return static_cast<int>(std::max<int64_t>(1, std::llround(share * epochs)));
}

Wave::Wave(Roster& roster, std::span<const Seat> seats, std::span<const Roster::Placement> placements, double share)
    : roster_(roster) {
  const Job& job = roster.job();
  std::map<size_t, std::vector<size_t>> by_placement;
  for (const Seat seat : seats) by_placement[seat.placement].push_back(seat.member);
  courses_.reserve(seats.size());
  for (const auto& [placement, own] : by_placement) {
    const Model& model = roster.model();
    StackSpec spec{model.networks[model.members[own.front()].network], job.features().objective, job.dataset()};
    spec.members.reserve(own.size());
    for (const size_t member : own) {
      const Options& options = roster.options(member);
      const int id = roster.model().members[member].id;
      const int epochs = options.epochs[id];
      const int pause = pause_of(roster, member, share);
      auto rows = roster.rows_of(member);
      const int patience = rows->valid.empty() ? 0 : options.patience[id];
      spec.members.push_back(member_of(options, id, *rows));
      const CurvePlan curve_plan(rows->train.size(), rows->valid.size(), patience > 0);
      courses_.push_back(
          {member, engines_.size(), spec.members.size() - 1, epochs, pause, patience, curve_plan, std::move(rows)});
    }
    backends_.push_back(&placements[placement].backend);
    engines_.push_back(backends_.back()->make(std::move(spec)));
  }
  parallel_for(engines_.size(), [&](size_t stack, int /*worker*/) { engines_[stack]->initialize(); });
}

/// Devices that divide the rows must all come to each sum in the same order.
void Wave::side_by_side(size_t count, const std::function<void(size_t)>& work) const {
  if (!roster_.job().divides_rows()) return parallel_for(count, [&](size_t i, int /*worker*/) { work(i); });
  for (size_t i = 0; i < count; ++i) work(i);
}

void Wave::resume(const Course& course) {
  Engine& engine = *engines_[course.stack];
  Standing& now = standing(course);
  const std::optional<WarmStart>& start = roster_.job().warm_start();
  if (start && now.parked.empty()) engine.write(Part::weights, course.slot, start->weights(record(course).id));
  for (size_t i = 0; i < now.parked.size(); ++i) engine.write(Standing::kParked[i], course.slot, now.parked[i]);
  now.parked.clear();
  state(course).step = now.step;
  state(course).epoch_loss = now.epoch_loss;
  record(course).status = Status::stopped;
}

void Wave::train() {
  std::deque<const Course*> waiting;
  for (const Course& course : courses_) {
    resume(course);
    if (course.epochs == 0) end(course, Status::finished);
    if (is_running(course)) waiting.push_back(&course);
  }
  while (!waiting.empty() && !roster_.monitor().must_stop()) {
    const std::vector<Turn> turns = plan_round(waiting);
    const auto start = std::chrono::steady_clock::now();
    side_by_side(turns.size(), [&](size_t i) { take_turn(turns[i]); });
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

    double work = 0;
    for (const Turn& turn : turns) {
      work += turn.work;
      for (const Course* course : turn.courses) {
        report(*course);
        if (is_running(*course)) waiting.push_back(course);
      }
    }
    round_work_ = roster_.job().row_holders().agree(work * kRoundSeconds / std::max(took.count(), 1e-6));
    if (roster_.monitor().leg_is_over()) return;
  }
}

/// Shares one round's work among all who wait or, if that would leave each too little, among those at the front.
std::vector<Wave::Turn> Wave::plan_round(std::deque<const Course*>& waiting) const {
  const Job& job = roster_.job();
  const size_t fewest = size_t{2} * job.row_holders().agree(thread_count());
  // With the rows divided, no member stays in the cache, and the more that share a step's message the better.
  const double worthwhile = job.divides_rows() ? 1 : kWorthwhileSteps;
  const double equal_share = round_work_ / static_cast<double>(waiting.size());
  std::vector<Turn> turns(engines_.size());
  double planned = 0;
  for (size_t taken = 0; !waiting.empty() && (planned < round_work_ || taken < fewest); ++taken) {
    const Course* course = waiting.front();
    waiting.pop_front();
    const double cost = roster_.step_cost(course->member);
    const double share = std::max(equal_share, std::min(worthwhile * cost, round_work_ / static_cast<double>(fewest)));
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
  const int done = epochs_done(course);
  const int64_t epoch =
      course.patience > 0 ? done + 1 : std::min<int64_t>(course.curve_plan.next_after(done), course.pause);
  return epoch * member.steps_per_epoch() - member.step;
}

void Wave::take_turn(const Turn& turn) {
  Engine& engine = *engines_[turn.stack];
  const int64_t goal = state(*turn.courses[0]).step + turn.segments[0].steps;
  engine.advance(turn.segments);
  if (state(*turn.courses[0]).step != goal) fail("The device did not take its steps. Try `manyfit devices --check`.");

  std::vector<const Course*> validated;
  for (const Course* course : turn.courses) {
    const Member& member = state(*course);
    if (!std::isfinite(member.epoch_loss.sum)) {
      end(*course, Status::diverged);
      continue;
    }
    const bool watched = course->patience > 0;
    if (!watched) standing(*course).train_loss = member.epoch_loss.mean();
    if (member.step % member.steps_per_epoch() != 0) continue;

    const int epoch = epochs_done(*course);
    if (watched || epoch == course->pause || course->curve_plan.keeps(epoch)) add_to_curve(*course);
    if (!watched && epoch == course->epochs) end(*course, Status::finished);
    // One that pauses unwatched is validated as it is collected.
    if (watched || (epoch < course->pause && course->curve_plan.validates(epoch))) validated.push_back(course);
  }
  if (!validated.empty()) validate(validated);
}

void Wave::validate(std::span<const Course* const> courses) {
  Engine& engine = *engines_[courses.front()->stack];
  const auto has_halves = [](const Course* course) { return course->patience > 0 && course->rows->first_half > 0; };
  std::vector<size_t> slots;
  for (const Course* course : courses) {
    state(*course).validates_on = Half::first;
    if (has_halves(course)) slots.push_back(course->slot);
  }
  const std::vector<LossSum> firsts = slots.empty() ? std::vector<LossSum>() : engine.validate(slots);
  slots.clear();
  for (const Course* course : courses) {
    state(*course).validates_on = has_halves(course) ? Half::second : Half::both;
    slots.push_back(course->slot);
  }
  const std::vector<LossSum> rests = engine.validate(slots);

  slots.clear();
  auto first = firsts.begin();
  for (auto rest = rests.begin(); const Course* course : courses) {
    state(*course).validates_on = Half::both;
    const std::array halves{has_halves(course) ? *first++ : LossSum(), *rest++};
    LossSum whole = halves[0];
    whole.add(halves[1]);
    note_valid_loss(*course, whole.mean());
    if (course->patience == 0) continue;
    if (std::isfinite(whole.sum) && roster_.job().rules() == Rules::current) renew_stand_ins(*course, halves);
    if (judge_epoch(*course, whole.mean())) slots.push_back(course->slot);
  }
  if (!slots.empty()) engine.keep_best(slots);
}

void Wave::renew_stand_ins(const Course& course, std::array<LossSum, kHalves> losses) {
  const int epoch = epochs_done(course);
  std::vector<float> weights;
  for (size_t half = 0; half < kHalves; ++half) {
    // Each half has the member's patience. One without rows takes the latest epoch.
    Standing::Choice& choice = standing(course).choices[half];
    const bool improves = losses[half].mean() < choice.loss && epoch - choice.epoch <= course.patience;
    if (choice.epoch > 0 && losses[half].weight > 0 && !improves) continue;
    choice = {epoch, losses[half].mean()};
    if (weights.empty()) weights = for_model(course, read(course, Part::weights));
    std::vector<float>& stand_ins = record(course).held_out;
    stand_ins.resize(kHalves * weights.size());
    std::ranges::copy(weights, &stand_ins[(1 - half) * weights.size()]);
  }
}

void Wave::add_to_curve(const Course& course) {
  course.curve_plan.settle(record(course).curve);
  record(course).curve.add(epochs_done(course), state(course).epoch_loss.mean());
}

void Wave::note_valid_loss(const Course& course, double loss) {
  LearningCurve& curve = record(course).curve;
  if (curve.size() > 0 && curve.last_epoch() == epochs_done(course)) curve.set_last_valid_loss(loss);
}

bool Wave::judge_epoch(const Course& course, double valid_loss) {
  if (!std::isfinite(valid_loss)) {
    end(course, Status::diverged);
    return false;
  }
  Standing& now = standing(course);
  const int epoch = epochs_done(course);
  const bool best = now.best_epoch == 0 || valid_loss < now.valid_loss;
  if (best) {
    now.valid_loss = valid_loss;
    now.best_epoch = epoch;
    now.train_loss = state(course).epoch_loss.mean();
  }
  if (epoch == course.epochs) {
    end(course, Status::finished);
  } else if (epoch - now.best_epoch >= course.patience) {
    end(course, Status::stopped);
  }
  return best;
}

void Wave::end(const Course& course, Status status) {
  record(course).status = status;
  standing(course).ended = true;
  if (status == Status::diverged) course.curve_plan.settle(record(course).curve);  // no trace of where it paused
}

void Wave::report(const Course& course) const {
  const Member& member = state(course);
  const Standing& now = standing(course);
  const double done =
      now.ended ? 1 : static_cast<double>(member.step) / static_cast<double>(course.epochs * member.steps_per_epoch());
  const double loss = course.patience > 0 ? now.valid_loss : now.train_loss;
  roster_.monitor().note(course.member, done, record(course).status == Status::diverged ? Standing::kNone : loss,
                         course.patience > 0);
}

int Wave::epochs_done(const Course& course) const {
  return static_cast<int>(state(course).step / state(course).steps_per_epoch());
}

std::vector<float> Wave::read(const Course& course, Part part) const {
  std::vector<float> values(engines_[course.stack]->network().parameters());
  engines_[course.stack]->read(part, course.slot, values);
  return values;
}

std::vector<float> Wave::for_model(const Course& course, std::vector<float> weights) const {
  if (!course.rows->rescale.empty())
    absorb_scaling(course.rows->rescale, engines_[course.stack]->network(), roster_.job().features(), weights);
  return weights;
}

void Wave::collect() {
  for (const Course& course : courses_) {
    record(course).weights = read(course, standing(course).best_epoch > 0 ? Part::best_weights : Part::weights);
  }
  side_by_side(engines_.size(), [&](size_t stack) {
    const auto own = std::ranges::lower_bound(courses_, stack, {}, &Course::stack);
    validate_unwatched({own, engines_[stack]->size()});
    catch_blow_ups({own, engines_[stack]->size()});
  });
  for (const Course& course : courses_) {
    collect(course);
    report(course);
  }
}

void Wave::validate_unwatched(std::span<const Course> courses) {
  double work = 0;
  for (const Course& course : courses) work += static_cast<double>(course.rows->valid.size());
  // The loss of a member that was cut short is not worth a wait.
  const bool hurries = work * static_cast<double>(engines_[courses.front().stack]->network().parameters()) > kQuickWork;
  std::vector<size_t> slots;
  for (const Course& course : courses) {
    if (hurries && is_running(course)) continue;
    if (standing(course).best_epoch == 0 && !course.rows->valid.empty()) slots.push_back(course.slot);
  }
  if (slots.empty()) return;
  const std::vector<LossSum> losses = engines_[courses.front().stack]->validate(slots);
  for (size_t i = 0; i < slots.size(); ++i) {
    const Course& course = courses[slots[i]];
    standing(course).valid_loss = losses[i].mean();
    if (epochs_done(course) == course.pause) note_valid_loss(course, losses[i].mean());
  }
}

void Wave::catch_blow_ups(std::span<const Course> courses) {
  const Job& job = roster_.job();
  std::vector<const Course*> suspected;
  std::vector<Suspect> suspects;
  for (const Course& course : courses) {
    const Standing& now = standing(course);
    const double train_loss = std::isnan(now.train_loss) ? state(course).epoch_loss.mean() : now.train_loss;
    const bool high = std::fmax(train_loss, now.valid_loss) > kBlowUp * job.trivial_loss();
    if (!high || !(now.ended || roster_.monitor().stopped()) || record(course).status == Status::diverged) continue;
    suspected.push_back(&course);
    suspects.push_back({state(course), course.rows.get(), record(course).weights});
  }
  const size_t stack = courses.front().stack;
  const std::vector<bool> verdicts = have_blown_up(job, engines_[stack]->network(), *backends_[stack], suspects);
  for (size_t i = 0; i < verdicts.size(); ++i) {
    // One that was only interrupted has not ended: after a resume, it may yet recover.
    if (verdicts[i]) record(*suspected[i]).status = Status::diverged;
  }
}

bool Wave::may_go_on(const Course& course) const {
  const bool saves = !roster_.job().options().checkpoint.empty();
  if (!standing(course).ended) return saves || !roster_.monitor().stopped();
  return saves && record(course).status == Status::finished && roster_.search().trials.empty() &&
         !roster_.original_of(course.member) && can_be_extended(roster_.options(course.member), record(course).id);
}

void Wave::collect(const Course& course) {
  TrainedMember& member = record(course);
  Standing& now = standing(course);
  std::vector<float> weights = for_model(course, std::move(member.weights));
  if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) end(course, Status::diverged);

  const bool usable = member.status != Status::diverged;
  member.epochs = epochs_done(course);
  member.valid_rows = course.rows->valid.size();
  member.weights = usable ? std::move(weights) : std::vector<float>();
  now.write_to(member);
  now.step = state(course).step;
  now.epoch_loss = state(course).epoch_loss;
  if (!may_go_on(course)) return;
  for (const Part part : Standing::kParked) {
    if (part != Part::best_weights || now.best_epoch > 0) now.parked.push_back(read(course, part));
  }
}

}  // namespace manyfit
