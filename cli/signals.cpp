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
std::atomic<bool> asked_to_stop = false;
std::atomic<bool> from_terminal = false;
std::atomic<Clock::time_point> first_request = kNever;
static_assert(decltype(first_request)::is_always_lock_free, "a signal handler may take no lock");

/// A warning never insists: SIGXCPU comes again every second, however long saving takes.
bool insists(int signal) {
  if (signal != SIGINT && signal != SIGTERM) return false;
  const Clock::time_point now = Clock::now();
  Clock::time_point first = kNever;
  return !first_request.compare_exchange_strong(first, now) && now - first > kSameRequest;
}

void on_interruption(int signal, siginfo_t* origin, void* /*context*/) {
  if (signal == SIGINT && origin->si_code != SI_USER && origin->si_pid == 0) from_terminal = true;
  asked_to_stop = true;
  if (deferred && !insists(signal)) return;
  pass_on_ctrl_c();
  std::_Exit(kInterrupted);
}

}  // namespace

void handle_signals() {
  static const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  struct sigaction action = {};
  action.sa_sigaction = on_interruption;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;  // NODEFER lets the handler die by its own signal
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU}) sigaction(signal, &action, nullptr);
  if (under_nohup) {
    std::signal(SIGHUP, SIG_IGN);
  } else {
    sigaction(SIGHUP, &action, nullptr);
  }
  // Training must outlive whoever reads its progress, and a file too large must be reported like a full disk.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void defer_interruptions() { deferred = true; }

bool interrupted() { return asked_to_stop; }

void count_as_interrupted() { asked_to_stop = true; }

void pass_on_ctrl_c() {
  if (!from_terminal) return;
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

}  // namespace manyfit::cli
