#pragma once

#include <cstdio>
#include <string>

#include "tests/cli/shell.hpp"

namespace manyfit::test {

/// Open MPI's launcher, for any user and any number of cores.
inline std::string on_ranks(int count) {
  return "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 timeout 120 mpirun --oversubscribe -n " +
         std::to_string(count) + " ";
}

inline bool lacks_open_mpi(const Shell& shell) {
  if (shell.run("mpirun --version | grep -q 'Open MPI'").status == 0) return false;
  std::puts("SKIPPED: the tests with ranks need Open MPI");
  return true;
}

}  // namespace manyfit::test
