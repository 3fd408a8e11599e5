#pragma once

#include <string>
#include <vector>

namespace manyfit {

struct Device {
  std::string name;         ///< as `Options::devices` takes it: "cpu:0"
  std::string description;  ///< what it is, or why it cannot be used
  bool available = true;
};

std::vector<Device> devices();

struct EngineCheck {
  std::string engine;  ///< "cpu:0 fused avx2"
  double deviation;    ///< the largest relative difference from the reference
  double tolerance;
  bool passed;
};

/// Trains small networks on every engine of this machine, and compares each with the float64 reference.
std::vector<EngineCheck> check_devices();

/// While it lives, `train` and `sweep` divide their members among the processes that mpirun or srun has started. All
/// must make the same calls on the same table, and all get the model. Without a launcher, or with MANYFIT_MPI=0, it
/// does nothing. The processes that a rank starts or forks are alone.
class Ranks {
 public:
  /// Throws if the MPI that it finds is not the launcher's.
  Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  /// If an exception is passing it ends all processes, since the others would wait for this one.
  ~Ranks();

  /// From 0. Only rank 0 writes checkpoints and out-of-fold predictions.
  static int rank();
  static int size();
  /// Ends all processes at once.
  [[noreturn]] static void abort(int status);
};

}  // namespace manyfit
