#pragma once

#include <cstdio>
#include <string>

#include "tests/cli/shell.hpp"

namespace manyfit::test {

/// Beside MPICH, Debian's plain `mpirun` may be either's.
inline const std::string kMpirun = "$(command -v mpirun.openmpi || echo mpirun)";

/// Open MPI's launcher, for any user and any number of cores. Launchers that share a TMPDIR race to make and remove one
/// folder in it, so each test has its own.
inline std::string on_ranks(int count) {
  return "TMPDIR=$PWD OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 timeout 120 " + kMpirun +
         " --oversubscribe -n " + std::to_string(count) + " ";
}

inline bool lacks_open_mpi(const Shell& shell) {
  if (shell.run(kMpirun + " --version | grep -Eq 'Open MPI|OpenRTE'").status == 0) return false;
  std::puts("SKIPPED: the tests with ranks need Open MPI");
  return true;
}

}  // namespace manyfit::test
