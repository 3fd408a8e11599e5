#include "lib/devices/launcher.hpp"

#include <cmath>
#include <cstdlib>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int count_in(const char* name) { return static_cast<int>(std::strtol(variable(name).c_str(), nullptr, 10)); }

/// The innermost comes first: in a Slurm job, mpirun starts its own helpers with srun.
Launcher known_launcher() {
  const std::vector<std::string> open_mpi_first{"libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi.so"};
  const std::vector<std::string> mpich_first{"libmpi.so.12", "libmpich.so.12", "libmpi.so", "libmpi.so.40"};
  if (const int ranks = count_in("OMPI_COMM_WORLD_SIZE"); ranks > 0)
    return {"Open MPI's mpirun", ranks, open_mpi_first, count_in("OMPI_COMM_WORLD_LOCAL_SIZE") == ranks};
  if (const int ranks = count_in("PMI_SIZE"); ranks > 0)
    return {"mpiexec or srun (through PMI)", ranks, mpich_first, count_in("MPI_LOCALNRANKS") == ranks};
  // Only a step has this count. SLURM_NTASKS is set in the batch script too.
  if (const int ranks = count_in("SLURM_STEP_NUM_TASKS"); ranks > 0)
    return {.name = "srun", .ranks = ranks, .libraries = open_mpi_first, .lacks_pmi = variable("PMIX_RANK").empty()};
  return {.name = "the launcher"};
}

}  // namespace

std::optional<Launcher> find_launcher() {
  const std::string chosen = variable("MANYFIT_MPI");
  Launcher launcher = known_launcher();
  if (chosen == "0" || launcher.ranks == 1 || (!launcher.ranks && chosen.empty())) return std::nullopt;
  if (!chosen.empty()) {
    launcher.libraries = {chosen};
    launcher.lacks_pmi = false;  // a site's MPI may have a way of its own
  }
  return launcher;
}

void hide_launcher_from_children() { setenv("MANYFIT_MPI", "0", 1); }

std::optional<double> given_timeout() {
  const std::string text = variable("MANYFIT_MPI_TIMEOUT");
  if (text.empty()) return std::nullopt;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !std::isfinite(seconds) || (seconds != 0 && seconds < 1))
    refuse("MANYFIT_MPI_TIMEOUT cannot be '{}'. Give seconds, from 1 on, or 0 to wait for ever.", text);
  return seconds;
}

}  // namespace manyfit
