#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "lib/devices/mpi_library.hpp"

namespace manyfit {

class Heartbeat;

/// When ranks listen for one another's heartbeats. That costs MPICH's collectives a lock, which shows in shared memory.
enum class Watch { across_hosts, always };

/// The processes of one job. Until it joins others, a process is a world of one, and nothing here costs anything.
/// All ranks must make the same calls in the same order.
class World {
 public:
  /// Joins the ranks that a launcher has started, if any. A child that is forked from then on is alone.
  void join(Watch watch = Watch::across_hosts);
  /// With heartbeats, it waits for all ranks, and ends the job if they have not made the same calls. So does `leave`.
  void check_in_step();
  /// It may join again. MPI is finalized when the process exits.
  void leave();
  /// Ends every rank.
  [[noreturn]] void abort(int status) const;

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Among the ranks on this machine.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }

  /// Overwrites every rank's values with as many of `root`.
  template <class T>
  void copy_from(int root, std::span<T> values) const {
    if (mpi_) mpi_->broadcast(std::as_writable_bytes(values), root);
  }

  /// Gives every rank the vector or string of `root`.
  template <class Values>
  void broadcast(Values& values, int root = 0) const {
    values.resize(agree(values.size(), root));
    copy_from(root, std::span(values.data(), values.size()));
  }

  /// The value that `root` has.
  template <class T>
  T agree(T value, int root = 0) const {
    copy_from(root, std::span(&value, 1));
    return value;
  }

  /// Every rank's value.
  template <class T>
  std::vector<T> gather(T value) const {
    std::vector<T> all(size_, value);
    if (mpi_) mpi_->gather(std::as_bytes(std::span(&value, 1)), std::as_writable_bytes(std::span(all)));
    return all;
  }

  bool any(bool holds) const { return total(holds ? 1 : 0) > 0; }
  size_t total(size_t count) const { return starts(count).back(); }
  /// Where each rank's `count` things start when they are laid end to end, and then where the last end.
  std::vector<size_t> starts(size_t count) const;

  /// Every rank's values, one after another.
  template <class T>
  std::vector<T> concatenate(const std::vector<T>& own) const {
    const std::vector<size_t> start = starts(own.size());
    std::vector<T> all(start.back());
    std::copy(own.begin(), own.end(), all.data() + start[rank_]);
    fill_in(std::span(all), start);
    return all;
  }
  std::vector<std::string> concatenate(const std::vector<std::string>& own) const;

  /// Completes `all`, of which each rank has the part that `start` gives it, in items of `width` values.
  template <class T>
  void fill_in(std::span<T> all, std::span<const size_t> start, size_t width = 1) const {
    for (int root = 0; root < size_; ++root)
      copy_from(root, all.subspan(start[root] * width, (start[root + 1] - start[root]) * width));
  }

  /// An all-reduce of floats or doubles. It adds in the order of the ranks, which MPI's own does not promise, so that a
  /// sum does not depend on what travels beside it.
  template <class T>
  void sum(std::span<T> values) const;

  /// Refuses to go on unless all ranks have the same `figure`, which stands for their `what`.
  void require_same(size_t figure, std::string_view what, std::string_view advice) const;
  void require_same_data(size_t figure) const {
    require_same(figure, "data", "Each must be given the same table, or the same list of all its shards.");
  }

  // An alarm reaches ranks that are busy apart: only the last of these three calls is made by all together.

  void raise_alarm() const;
  bool hears_alarm() const;
  /// Returns whether any rank had `raised` one.
  bool clear_alarms(bool raised) const;

 private:
  void introduce(double timeout);
  static void start_mpi(const Launcher& launcher, bool for_threads);

  MpiLibrary* mpi_ = nullptr;
  Heartbeat* heartbeat_ = nullptr;  ///< owned, but a forked child has none of its threads, and can only forget it
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  int local_size_ = 1;
};

World& world();
/// A world of one, for work that this process does alone.
const World& alone();

}  // namespace manyfit
