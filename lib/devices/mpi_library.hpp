// The MPI that the launcher belongs to. It is opened at run time, so neither building nor starting needs one.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace manyfit {

struct Launcher;
namespace mpi {
struct MpiCalls;
}

/// A process has at most one, since MPI cannot start a second time. A call that fails throws.
class MpiLibrary {
 public:
  enum class Tag { alarm, heartbeat };

  /// Opens and initialises it, unless the program has done so itself. Refuses one that is not the launcher's.
  MpiLibrary(const Launcher& launcher, bool for_threads);
  /// Finalizes it, unless the program initialised it. That waits for all ranks.
  ~MpiLibrary();

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Whether several threads may call at once.
  bool has_threads() const { return has_threads_ != 0; }

  void broadcast(std::span<std::byte> bytes, int root);
  /// `all` has room for every rank's `own`.
  void gather(std::span<const std::byte> own, std::span<std::byte> all);
  /// Sends each rank its equal part of `own`, and puts what they send in `received`, in their order.
  void scatter(std::span<const std::byte> own, std::span<std::byte> received);
  /// How many of those three this rank has begun.
  int64_t collectives() const { return collectives_.load(std::memory_order_relaxed); }
  /// Other ranks may be in a collective meanwhile.
  void barrier() const;

  /// Does not wait for the receiver, so `bytes` must last until it has them.
  void send(int rank, Tag tag, std::span<const std::byte> bytes = {}) const;
  bool has_message(int rank, Tag tag) const;
  void receive(int rank, Tag tag, std::span<std::byte> bytes = {}) const;

  [[noreturn]] void abort(int status) const;

 private:
  void load(const Launcher& launcher);
  void check(int error) const;
  void count_collective() { collectives_.store(collectives() + 1, std::memory_order_relaxed); }

  const mpi::MpiCalls* calls_ = nullptr;
  std::string file_;
  bool is_on_one_host_;
  bool finalizes_ = false;
  int rank_ = 0;
  int size_ = 1;
  int has_threads_ = 0;
  std::atomic<int64_t> collectives_ = 0;
  mutable std::atomic<bool> has_failed_ = false;
};

}  // namespace manyfit
