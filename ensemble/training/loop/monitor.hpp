#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <manyfit/callbacks.hpp>

#include "lib/core/fail.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {

/// Multiply-adds that take under a tenth of a second, which even someone who has asked for a stop can wait for.
constexpr double kQuickWork = 2e9;

/// Abandons work that follows training. It is no std::exception, since nothing has failed.
struct Interrupted {};

/// Training's link to the caller: it reports progress, and knows when to stop.
class Monitor {
 public:
  /// The clock starts here.
  Monitor(Callbacks callbacks, std::optional<double> time_limit);

  /// For a part of the work after training, on any thread: it knows the clock and of any stop, and only tells.
  Monitor for_part(Notify notify) const;

  /// Announces the next member, with the work that it is expected to take, in any one unit.
  void expect(double work);
  size_t expected() const { return members_.size(); }
  /// `done` is from 0 to 1, and 1 when the member has ended for any reason. A loss of NaN is none.
  void note(size_t member, double done, double loss, bool validated);

  /// Members of this much work may still come. 0 takes that back.
  void expect_more(double work) { more_work_ = work; }
  /// More members will come until this second, so their work is not known. 0 takes that back.
  void expect_more_until(double second) { more_until_ = second; }

  /// Progress is that of the members that this process trains.
  void set_elsewhere(size_t member, bool elsewhere) { members_[member].elsewhere = elsewhere; }

  /// Ranks that take their steps together must also end a leg, and stop, together.
  void decide_with(const World& ranks) { in_step_ = &ranks; }

  /// A leg is the training between two checkpoints.
  void begin_leg(double length) { leg_ends_ = seconds() + length; }
  bool leg_is_over() const { return in_step_->any(seconds() >= leg_ends_); }
  /// If any rank has stopped, all have.
  void agree_on_stopping();

  /// Reports progress if it is time to. Once it has said yes, it always does.
  bool must_stop();
  bool stopped() const { return stopped_; }
  /// Whether the caller of any rank asked for the stop, and so is waiting. It is known once they have agreed.
  bool interrupted() const { return interrupted_; }
  /// For work after training: a function to call between its blocks, which throws Interrupted if the caller asks for a
  /// stop. One that has asked already is not asked again.
  std::function<void()> listen();
  /// A study goes on after an interruption.
  void forget_stop() { stopped_ = interrupted_ = false; }
  /// In the unit of `expect`.
  double work_done() const;
  void report();
  bool has_listener() const { return static_cast<bool>(callbacks_.notify); }
  /// Says each thing once.
  Notify notifier();
  template <class... Args>
  void tell(fmt::format_string<Args...> message, Args&&... args) {
    manyfit::tell(notifier(), message, std::forward<Args>(args)...);
  }

  /// Of the time limit: 0 once it has passed, and infinite without one.
  double seconds_left() const;
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  struct MemberProgress {
    double work;
    float done = 0;
    float loss;
    bool elsewhere = false;
  };

  const World* in_step_ = &alone();
  Callbacks callbacks_;
  std::optional<double> time_limit_;
  Clock::time_point start_ = Clock::now();
  double last_report_ = 0;
  std::optional<double> last_look_;  ///< of `listen`
  double leg_ends_ = 0;
  double more_work_ = 0;
  double more_until_ = 0;
  std::vector<MemberProgress> members_;
  std::set<std::string> said_;
  bool validated_ = false;
  bool stopped_ = false;
  bool interrupted_ = false;
  bool alarm_raised_ = false;
};

}  // namespace manyfit
