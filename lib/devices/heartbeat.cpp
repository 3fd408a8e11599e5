#include "lib/devices/heartbeat.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

[[noreturn]] void fail_out_of_step(int rank) {
  fail(
      "This rank and rank {} have gone different ways, and one would wait for ever. All ranks must make the same calls "
      "to train.",
      rank);
}

}  // namespace

Heartbeat::Heartbeat(MpiLibrary& mpi, double timeout, std::vector<std::string> hosts)
    : mpi_(mpi), timeout_(timeout), period_(std::min(1.0, timeout / 10)), hosts_(std::move(hosts)) {
  for (int rank = 0; rank < mpi_.size(); ++rank) {
    if ((rank == 0) != (mpi_.rank() == 0)) peers_.push_back({rank});
  }
}

template <class Work>
void Heartbeat::end_job_on_failure(const Work& work) const {
  try {
    work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: On rank %d: %s\n", mpi_.rank(), error.what());
    mpi_.abort(EXIT_FAILURE);
  }
}

void Heartbeat::start() {
  message_ = &kStillWorking;
  // MPI connects two ranks at their first message, which takes the attention of both.
  beat();
  for (Peer& peer : peers_) receive_beat(peer);
  stopped_ = {};
  thread_ = std::async(std::launch::async, [this, stopped = stopped_.get_future()] {
    end_job_on_failure([&] {
      while (stopped.wait_for(std::chrono::duration<double>(period_)) == std::future_status::timeout) {
        beat();
        for (Peer& peer : peers_) listen_to(peer);
      }
    });
  });
}

void Heartbeat::stop(bool for_good) {
  end_job_on_failure([&] {
    last_collective_ = mpi_.collectives();
    message_ = &last_collective_;
    mpi_.barrier();
    stopped_.set_value();
    thread_.get();
    settle(for_good);
  });
}

/// Leaves no message on its way.
void Heartbeat::settle(bool for_good) {
  struct Account {
    int64_t beats, collectives, for_good;
  };
  const Account own{beats_, last_collective_, for_good};
  std::vector<Account> all(mpi_.size());
  mpi_.gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  for (Peer& peer : peers_) {
    const Account& other = all[peer.rank];
    if (other.collectives != own.collectives || other.for_good != own.for_good) fail_out_of_step(peer.rank);
    while (peer.beats < other.beats) receive_beat(peer);
  }
  mpi_.barrier();
}

void Heartbeat::beat() {
  for (const Peer& peer : peers_)
    mpi_.send(peer.rank, MpiLibrary::Tag::heartbeat, std::as_bytes(std::span(message_.load(), 1)));
  ++beats_;
}

void Heartbeat::receive_beat(Peer& peer) {
  mpi_.receive(peer.rank, MpiLibrary::Tag::heartbeat, std::as_writable_bytes(std::span(&peer.collectives, 1)));
  ++peer.beats;
  peer.missed = 0;
}

void Heartbeat::listen_to(Peer& peer) {
  // Each look may fetch only one message, and a late beat may lie behind many.
  const int looks = 2 + 100 * peer.missed++;
  for (int look = 0; look < looks && peer.missed > 0; ++look) {
    while (mpi_.has_message(peer.rank, MpiLibrary::Tag::heartbeat)) receive_beat(peer);
  }
  if (peer.missed * period_ >= timeout_) {
    fail(
        "Rank {} on {} has given no sign of life for {:g} s: it is dead, or the link to it is. The job ends, and can "
        "be resumed from any checkpoint that it wrote. MANYFIT_MPI_TIMEOUT sets the time.",
        peer.rank, hosts_[peer.rank], timeout_);
  }
  if (mpi_.collectives() > peer.collectives) fail_out_of_step(peer.rank);
}

}  // namespace manyfit
