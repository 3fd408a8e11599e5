#include "lib/devices/world.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include "lib/core/fail.hpp"
#include "lib/core/limits.hpp"
#include "lib/core/vectors.hpp"
#include "lib/devices/heartbeat.hpp"
#include "lib/devices/joining.hpp"
#include "lib/devices/launcher.hpp"
#include "lib/devices/node_quota.hpp"

namespace manyfit {
namespace {

/// `terms` is several arrays as long as `sums`.
template <class T>
void add_in_order(const std::vector<T>& terms, std::span<T> sums) {
  std::copy_n(terms.begin(), sums.size(), sums.begin());
  for (size_t first = sums.size(); first < terms.size(); first += sums.size())
    std::transform(sums.begin(), sums.end(), &terms[first], sums.begin(), std::plus());
}

constexpr double kUsualTimeout = 60;
constexpr double kSlowJoin = 10;

/// What a process keeps from its first join to its exit.
struct Started {
  std::optional<Launcher> launcher;
  MpiLibrary* mpi = nullptr;
};

Started& started() {
  static Started& instance = *new Started;
  return instance;
}

}  // namespace

void World::start_mpi(const Launcher& launcher, bool for_threads) {
  started().mpi = new MpiLibrary(launcher, for_threads);
  hide_launcher_from_children();
  pthread_atfork(nullptr, nullptr, [] {
    started() = {};
    world() = {};
  });
  // A rank that exits without leaving must not wait for the others, which go on. The launcher then ends them.
  std::atexit([] {
    if (world().mpi_ == nullptr) delete std::exchange(started().mpi, nullptr);
  });
}

void World::join(Watch watch) {
  if (started().mpi == nullptr) started().launcher = find_launcher();
  const std::optional<Launcher>& launcher = started().launcher;
  if (mpi_ != nullptr || !launcher) return;
  const bool needs_watch = watch == Watch::always || !launcher->is_on_one_host;
  const double timeout = given_timeout().value_or(needs_watch ? kUsualTimeout : 0);
  const NoteIfSlow waiting(
      timeout > 0 ? std::min(timeout, kSlowJoin) : kSlowJoin,
      fmt::format("note: Waiting for all {}ranks that {} started to join. Each must run manyfit, which the tasks "
                  "beside a shell under srun do not. {}",
                  launcher->ranks ? fmt::format("{} ", *launcher->ranks) : "", launcher->name, kHowToRunAlone));
  if (started().mpi == nullptr) start_mpi(*launcher, timeout > 0);
  mpi_ = started().mpi;
  rank_ = mpi_->rank();
  size_ = mpi_->size();
  introduce(timeout);
}

void World::introduce(double timeout) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  auto hosts = collect<std::string>(gather(host), [](const auto& name) { return name.data(); });
  const std::vector<CpuSet> cpus = gather(own_cpus());
  std::vector<CpuSet> local;
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_) local_rank_ = static_cast<int>(local.size());
    if (hosts[rank] == hosts[rank_]) local.push_back(cpus[rank]);
  }
  local_size_ = static_cast<int>(local.size());
  set_node_quota(quota_of_threads(cpus[rank_], local, cpu_quota()), local_size_);

  timeout = agree(timeout);  // a launcher may pass a variable only to the ranks on its own host
  if (timeout == 0 || size_ == 1) return;
  if (!any(!mpi_->has_threads())) {
    heartbeat_ = new Heartbeat(*mpi_, timeout, std::move(hosts));
    heartbeat_->start();
  } else if (static bool said = false; rank_ == 0 && !std::exchange(said, true)) {
    std::fputs(
        "warning: MPI runs without MPI_THREAD_MULTIPLE, so a lost rank or link may go unnoticed. MANYFIT_MPI_TIMEOUT=0 "
        "accepts that.\n",
        stderr);
  }
}

void World::check_in_step() {
  if (heartbeat_ == nullptr) return;
  heartbeat_->stop(/*for_good=*/false);
  heartbeat_->start();
}

void World::leave() {
  if (mpi_ == nullptr) return;
  if (heartbeat_ != nullptr) heartbeat_->stop(/*for_good=*/true);
  delete heartbeat_;
  set_node_quota(0, 1);
  *this = {};
}

void World::abort(int status) const {
  if (mpi_) mpi_->abort(status);
  std::_Exit(status);
}

std::vector<size_t> World::starts(size_t count) const {
  const std::vector<size_t> counts = gather(count);
  std::vector<size_t> start(size_ + 1);
  std::partial_sum(counts.begin(), counts.end(), start.begin() + 1);
  return start;
}

std::vector<std::string> World::concatenate(const std::vector<std::string>& own) const {
  std::vector<size_t> lengths;
  std::vector<char> bytes;
  for (const std::string& text : own) {
    lengths.push_back(text.size());
    bytes.insert(bytes.end(), text.begin(), text.end());
  }
  bytes = concatenate(bytes);
  std::vector<std::string> all;
  for (const char* next = bytes.data(); const size_t length : concatenate(lengths))
    all.emplace_back(std::exchange(next, next + length), length);
  return all;
}

template <class T>
void World::sum(std::span<T> values) const {
  constexpr size_t kFew = 1 << 14;  // then waiting for a second message costs more than sending all to all
  constexpr size_t kMostAtOnce = 1 << 20;
  thread_local std::vector<T> padded;
  thread_local std::vector<T> terms;
  thread_local std::vector<T> sums;
  for (size_t first = 0; mpi_ && first < values.size(); first += kMostAtOnce) {
    const std::span piece = values.subspan(first, std::min(kMostAtOnce, values.size() - first));
    if (piece.size() * size_ <= kFew) {
      terms.resize(piece.size() * size_);
      mpi_->gather(std::as_bytes(piece), std::as_writable_bytes(std::span(terms)));
      add_in_order(terms, piece);
      continue;
    }
    // Each rank adds up one part, which moves as few bytes as a ring does.
    sums.resize((piece.size() + size_ - 1) / size_);
    terms.resize(sums.size() * size_);
    padded.resize(terms.size());
    std::ranges::copy(piece, padded.begin());
    mpi_->scatter(std::as_bytes(std::span(padded)), std::as_writable_bytes(std::span(terms)));
    add_in_order(terms, std::span(sums));
    mpi_->gather(std::as_bytes(std::span(sums)), std::as_writable_bytes(std::span(padded)));
    std::copy_n(padded.begin(), piece.size(), piece.begin());
  }
}

template void World::sum(std::span<float>) const;
template void World::sum(std::span<double>) const;

void World::require_same(size_t figure, std::string_view what, std::string_view advice) const {
  const std::vector<size_t> all = gather(figure);
  const auto other = std::ranges::find_if(all, [&](size_t value) { return value != all[0]; });
  if (other != all.end()) {
    refuse("Ranks 0 and {} have different {}. {} To run each process as a job of its own, set MANYFIT_MPI=0.",
           other - all.begin(), what, advice);
  }
}

void World::raise_alarm() const {
  for (int other = 0; other < size_; ++other) {
    if (other != rank_) mpi_->send(other, MpiLibrary::Tag::alarm);
  }
}

bool World::hears_alarm() const {
  for (int other = 0; other < size_; ++other) {
    // Twice, as the first look may only fetch the message.
    for (int look = 0; look < 2 && other != rank_; ++look) {
      if (mpi_->has_message(other, MpiLibrary::Tag::alarm)) return true;
    }
  }
  return false;
}

bool World::clear_alarms(bool raised) const {
  const std::vector<int> all = gather(raised ? 1 : 0);
  for (int other = 0; other < size_; ++other) {
    if (other != rank_ && all[other] != 0) mpi_->receive(other, MpiLibrary::Tag::alarm);
  }
  return std::ranges::max(all) != 0;
}

const World& alone() {
  static const World instance;
  return instance;
}

World& world() {
  static World instance;
  return instance;
}

}  // namespace manyfit
