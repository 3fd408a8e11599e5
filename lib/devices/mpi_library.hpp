// The few MPI calls that are needed, from whichever MPI the launcher belongs to. It is opened at run time, so neither
// building nor starting needs one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace manyfit {

/// Whether this process is one of several that mpirun, mpiexec or srun has started.
bool is_under_launcher();

/// All calls are on MPI_COMM_WORLD, whose errors end the job.
class MpiLibrary {
 public:
  /// Opens and initialises it, unless the program has done so itself.
  MpiLibrary();
  MpiLibrary(const MpiLibrary&) = delete;
  MpiLibrary& operator=(const MpiLibrary&) = delete;
  ~MpiLibrary();

  int rank() const { return ask("MPI_Comm_rank"); }
  int size() const { return ask("MPI_Comm_size"); }
  void broadcast(std::span<std::byte> bytes, int root) const;
  /// `all` has room for every rank's `own`.
  void gather(std::span<const std::byte> own, std::span<std::byte> all) const;
  /// Sends each rank its equal part of `own`, and puts what they send in `received`, in their order.
  void scatter(std::span<const std::byte> own, std::span<std::byte> received) const;
  // Messages without contents, which do not wait for their receiver.
  void signal(int rank) const;
  bool has_signal_from(int rank) const;
  void take_signal_from(int rank) const;
  void abort(int status) const;

 private:
  /// Open MPI's handles are pointers and MPICH's are ints. On the processors that we build for, both pass as this.
  using Handle = intptr_t;

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const;
  int ask(const char* name) const;

  void* library_ = nullptr;
  Handle world_ = 0;
  Handle byte_ = 0;
  bool finalizes_ = false;
};

}  // namespace manyfit
