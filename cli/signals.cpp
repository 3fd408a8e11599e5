#include "cli/signals.hpp"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>

#include "cli/exit_status.hpp"

namespace manyfit::cli {
namespace {

using Clock = std::chrono::steady_clock;

// `timeout` and job schedulers signal the process and then its group: that is one request, not two.
constexpr auto kSameRequest = std::chrono::seconds(1);
constexpr Clock::time_point kNever = Clock::time_point::max();

std::atomic<bool> deferred = false;
std::atomic<Clock::time_point> first_request = kNever;
static_assert(decltype(first_request)::is_always_lock_free, "a signal handler may take no lock");

void on_interruption(int /*signal*/) {
  if (!deferred) std::_Exit(kInterrupted);
  const Clock::time_point now = Clock::now();
  Clock::time_point first = kNever;
  if (!first_request.compare_exchange_strong(first, now) && now - first > kSameRequest) std::_Exit(kInterrupted);
}

}  // namespace

void handle_signals() {
  struct sigaction action = {};
  action.sa_handler = on_interruption;
  action.sa_flags = SA_RESTART;
  // SIGUSR1 is the one that mpirun passes on without killing soon after.
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) sigaction(signal, &action, nullptr);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // unless under nohup
  // Training must outlive whoever reads its progress, and a file too large must be reported like a full disk.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void defer_interruptions() { deferred = true; }

bool interrupted() { return first_request.load() != kNever; }

}  // namespace manyfit::cli
