#include "lib/devices/mpi_library.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>
#include <vector>

#include <dlfcn.h>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

constexpr int kSignalTag = 0x4d46;
using Status = std::array<int64_t, 8>;  // room for any MPI's

bool counts_several(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) != "1";
}

void* open_library() {
  // MPICH and its relatives announce themselves through PMI, and Open MPI through PMIx.
  const std::vector names = counts_several("PMI_SIZE") ? std::vector{"libmpi.so.12", "libmpich.so.12", "libmpi.so"}
                                                       : std::vector{"libmpi.so.40", "libmpi.so.12", "libmpi.so"};
  for (const char* name : names) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_GLOBAL)) return library;  // its plug-ins need its symbols
  }
  fail("An MPI launcher started this process, but {} cannot be loaded. Add its folder to LD_LIBRARY_PATH.", names[0]);
}

}  // namespace

bool is_under_launcher() {
  return counts_several("OMPI_COMM_WORLD_SIZE") || counts_several("PMI_SIZE") ||
         (std::getenv("PMIX_RANK") != nullptr && counts_several("SLURM_STEP_NUM_TASKS"));
}

template <class... Arguments>
void MpiLibrary::call(const char* name, Arguments... arguments) const {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
  if (function == nullptr || function(arguments...) != 0) fail("{} failed.", name);
}

MpiLibrary::MpiLibrary() : library_(open_library()) {
  constexpr Handle kMpichWorld = 0x44000000;
  constexpr Handle kMpichByte = 0x4c00010d;
  constexpr int kThreadSerialized = 2;
  const auto open_mpi_world = reinterpret_cast<Handle>(dlsym(library_, "ompi_mpi_comm_world"));
  world_ = open_mpi_world != 0 ? open_mpi_world : kMpichWorld;
  byte_ = open_mpi_world != 0 ? reinterpret_cast<Handle>(dlsym(library_, "ompi_mpi_byte")) : kMpichByte;

  int answer = 0;
  call("MPI_Initialized", &answer);
  finalizes_ = answer == 0;
  if (finalizes_)
    call("MPI_Init_thread", static_cast<int*>(nullptr), static_cast<char***>(nullptr), kThreadSerialized, &answer);
}

MpiLibrary::~MpiLibrary() {
  if (finalizes_) reinterpret_cast<int (*)()>(dlsym(library_, "MPI_Finalize"))();
}

int MpiLibrary::ask(const char* name) const {
  int answer = 0;
  call(name, world_, &answer);
  return answer;
}

void MpiLibrary::broadcast(std::span<std::byte> bytes, int root) const {
  constexpr size_t kMostAtOnce = size_t{1} << 30;  // counts are ints
  for (size_t first = 0; first < bytes.size(); first += kMostAtOnce) {
    const auto count = static_cast<int>(std::min(kMostAtOnce, bytes.size() - first));
    call("MPI_Bcast", static_cast<void*>(bytes.data() + first), count, byte_, root, world_);
  }
}

void MpiLibrary::gather(std::span<const std::byte> own, std::span<std::byte> all) const {
  const auto count = static_cast<int>(own.size());
  call("MPI_Allgather", static_cast<const void*>(own.data()), count, byte_, static_cast<void*>(all.data()), count,
       byte_, world_);
}

void MpiLibrary::scatter(std::span<const std::byte> own, std::span<std::byte> received) const {
  const auto count = static_cast<int>(own.size()) / size();
  call("MPI_Alltoall", static_cast<const void*>(own.data()), count, byte_, static_cast<void*>(received.data()), count,
       byte_, world_);
}

void MpiLibrary::signal(int rank) const {
  call("MPI_Send", static_cast<const void*>(nullptr), 0, byte_, rank, kSignalTag, world_);
}

bool MpiLibrary::has_signal_from(int rank) const {
  int found = 0;
  Status status{};
  call("MPI_Iprobe", rank, kSignalTag, world_, &found, status.data());
  return found != 0;
}

void MpiLibrary::take_signal_from(int rank) const {
  Status status{};
  call("MPI_Recv", static_cast<void*>(nullptr), 0, byte_, rank, kSignalTag, world_, status.data());
}

void MpiLibrary::abort(int status) const { call("MPI_Abort", world_, status); }

}  // namespace manyfit
