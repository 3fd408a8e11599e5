#include "lib/devices/world.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

#include <unistd.h>

namespace manyfit {
namespace {

/// `terms` is several arrays as long as `sums`.
template <class T>
void add_in_order(const std::vector<T>& terms, std::span<T> sums) {
  std::copy_n(terms.begin(), sums.size(), sums.begin());
  for (size_t first = sums.size(); first < terms.size(); first += sums.size())
    std::transform(sums.begin(), sums.end(), &terms[first], sums.begin(), std::plus());
}

}  // namespace

void World::join() {
  if (mpi_ || !is_under_launcher()) return;
  mpi_ = std::make_unique<MpiLibrary>();
  rank_ = mpi_->rank();
  size_ = mpi_->size();

  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const auto hosts = gather(host);
  local_rank_ = static_cast<int>(std::count(hosts.begin(), hosts.begin() + rank_, host));
  local_size_ = static_cast<int>(std::ranges::count(hosts, host));
}

void World::leave() { *this = World(); }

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

void World::raise_alarm() const {
  for (int other = 0; other < size_; ++other) {
    if (other != rank_) mpi_->signal(other);
  }
}

bool World::hears_alarm() const {
  for (int other = 0; other < size_; ++other) {
    // Twice, as the first look may only fetch the message.
    for (int look = 0; look < 2 && other != rank_; ++look) {
      if (mpi_->has_signal_from(other)) return true;
    }
  }
  return false;
}

bool World::clear_alarms(bool raised) const {
  const std::vector<int> all = gather(raised ? 1 : 0);
  for (int other = 0; other < size_; ++other) {
    if (other != rank_ && all[other] != 0) mpi_->take_signal_from(other);
  }
  return std::ranges::max(all) != 0;
}

const World& alone() {
  static const World instance;
  return instance;
}

World& world() {
  static World& instance = *new World;  // never destroyed: at exit, finalizing could wait for ranks that go on
  return instance;
}

}  // namespace manyfit
