#include "ensemble/training/loop/monitor.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace manyfit {

Monitor::Monitor(Callbacks callbacks, std::optional<double> time_limit)
    : callbacks_(std::move(callbacks)), time_limit_(time_limit) {}

Monitor Monitor::for_part(Notify notify) const {
  Monitor part({.notify = std::move(notify)}, time_limit_);
  part.start_ = start_;
  part.stopped_ = stopped_;
  part.interrupted_ = interrupted_;
  return part;
}

void Monitor::expect(double work) { members_.push_back({.work = work, .loss = NAN}); }

void Monitor::note(size_t member, double done, double loss, bool validated) {
  members_[member].done = done < 1 ? std::min(static_cast<float>(done), std::nextafter(1.0F, 0.0F)) : 1;
  members_[member].loss = static_cast<float>(loss);
  validated_ = validated;
}

bool Monitor::must_stop() {
  constexpr double kSecondsBetweenReports = 0.1;
  if (seconds() - last_report_ >= kSecondsBetweenReports) report();
  if (stopped_) return true;
  interrupted_ = callbacks_.should_stop && callbacks_.should_stop();
  alarm_raised_ = interrupted_;
  if (alarm_raised_) world().raise_alarm();
  stopped_ = in_step_->any(interrupted_ || (time_limit_ && seconds() >= *time_limit_) || world().hears_alarm());
  return stopped_;
}

void Monitor::agree_on_stopping() {
  interrupted_ |= world().clear_alarms(std::exchange(alarm_raised_, false));
  stopped_ = world().any(stopped_);
}

std::function<void()> Monitor::listen() {
  if (!last_look_) last_look_ = seconds();
  return [this] {
    constexpr double kSecondsBetweenLooks = 0.25;
    if (interrupted_) return;
    const bool looks = callbacks_.should_stop && seconds() - *last_look_ >= kSecondsBetweenLooks;
    if (looks) last_look_ = seconds();
    if (!in_step_->any(looks && callbacks_.should_stop())) return;
    stopped_ = interrupted_ = true;
    throw Interrupted();
  };
}

double Monitor::work_done() const {
  double done = 0;
  for (const MemberProgress& member : members_) done += member.elsewhere ? 0 : member.work * member.done;
  return done;
}

double Monitor::seconds_left() const { return std::max(0.0, time_limit_.value_or(INFINITY) - seconds()); }

void Monitor::report() {
  last_report_ = seconds();
  if (!callbacks_.progress) return;
  Progress progress{.seconds = last_report_, .validated = validated_};
  double work = more_work_;
  std::vector<float> losses;
  for (const MemberProgress& member : members_) {
    if (member.elsewhere) continue;
    ++progress.members;
    work += member.work;
    progress.members_ended += member.done == 1 ? 1 : 0;
    if (std::isfinite(member.loss)) losses.push_back(member.loss);
  }
  const double of_work = more_until_ > 0 ? last_report_ / more_until_ : work > 0 ? work_done() / work : 1;
  progress.done = std::min(1.0, std::max(of_work, time_limit_ ? last_report_ / *time_limit_ : 0));
  if (!losses.empty()) {
    const auto middle = losses.begin() + std::ssize(losses) / 2;
    std::ranges::nth_element(losses, middle);
    progress.median_loss = *middle;
    progress.best_loss = std::ranges::min(losses);
  }
  callbacks_.progress(progress);
}

Notify Monitor::notifier() {
  return [this](const std::string& message) {
    if (callbacks_.notify && said_.insert(message).second) callbacks_.notify(message);
  };
}

}  // namespace manyfit
