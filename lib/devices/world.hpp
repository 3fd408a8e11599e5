#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/devices/mpi_library.hpp"

namespace manyfit {

/// The processes of one job. Until it joins others, a process is a world of one, and nothing here costs anything.
/// All ranks must make the same calls in the same order.
class World {
 public:
  /// Joins the ranks that a launcher has started, if any.
  void join();
  void leave();
  /// Ends every rank.
  [[noreturn]] void abort(int status) const;

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Among the ranks on this machine.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }

  /// Gives every rank the vector or string of `root`.
  template <class Values>
  void broadcast(Values& values, int root = 0) const {
    if (!mpi_) return;
    values.resize(agree(values.size(), root));
    mpi_->broadcast(std::as_writable_bytes(std::span(values)), root);
  }

  /// The value that `root` has.
  template <class T>
  T agree(T value, int root = 0) const {
    if (mpi_) mpi_->broadcast(std::as_writable_bytes(std::span(&value, 1)), root);
    return value;
  }

  /// Every rank's value.
  template <class T>
  std::vector<T> gather(T value) const {
    std::vector<T> all(size_, value);
    if (mpi_) mpi_->gather(std::as_bytes(std::span(&value, 1)), std::as_writable_bytes(std::span(all)));
    return all;
  }

 private:
  std::unique_ptr<MpiLibrary> mpi_;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  int local_size_ = 1;
};

World& world();

}  // namespace manyfit
