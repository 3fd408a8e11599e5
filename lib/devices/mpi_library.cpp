#include "lib/devices/mpi_library.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>

#include <dlfcn.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/core/fail.hpp"
#include "lib/devices/joining.hpp"
#include "lib/devices/launcher.hpp"
#include "lib/devices/without_mpi_h.hpp"

namespace manyfit {
namespace {

constexpr std::string_view kHowToChooseMpi =
    "Use the launcher of that MPI, or name the launcher's own library or a plug-in for it in MANYFIT_MPI.";

/// One that the program has loaded comes first, since two MPIs cannot share a process.
void* open_library(const Launcher& launcher) {
  std::string why;
  for (const int only_loaded : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : launcher.libraries) {
      // Global, because MPI's own plug-ins need its symbols.
      if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL | only_loaded)) return library;
      if (only_loaded == 0 && why.empty()) why = dlerror();
    }
  }
  refuse(
      "MPI is needed to join the other ranks, and cannot be loaded: {}. Add its folder to LD_LIBRARY_PATH, or give the "
      "path of its library or of a plug-in in MANYFIT_MPI, as in ./manyfit_mpi.so. {}",
      why, kHowToRunAlone);
}

std::string file_that_has(const void* symbol) {
  Dl_info place{};
  return dladdr(symbol, &place) != 0 ? place.dli_fname : "MPI";
}

/// MPICH's launcher drops what it has not yet read when a rank aborts, and that is the reason for the abort.
void let_launcher_read_errors() {
  for (int unread = 0, looks = 0; looks < 200 && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0; ++looks)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

void MpiLibrary::load(const Launcher& launcher) {
  void* library = open_library(launcher);
  if (void* plug_in = dlsym(library, "manyfit_mpi_calls")) {
    calls_ = reinterpret_cast<decltype(&mpi::manyfit_mpi_calls)>(plug_in)();
    file_ = file_that_has(plug_in);
    if (calls_->version != MANYFIT_MPI_VERSION) {
      refuse("{} is a plug-in of version {}, and this manyfit takes {}. Build it again from this one's manyfit_mpi.c.",
             file_, calls_->version, MANYFIT_MPI_VERSION);
    }
  } else if (void* function = dlsym(library, "MPI_Init_thread")) {
    mpi::bind_to(library);
    calls_ = mpi::manyfit_mpi_calls();
    file_ = file_that_has(function);
  } else {
    refuse("{} is neither an MPI library nor a plug-in for one. Name one of those in MANYFIT_MPI. {}",
           launcher.libraries.front(), kHowToRunAlone);
  }
}

MpiLibrary::MpiLibrary(const Launcher& launcher, bool for_threads) : is_on_one_host_(launcher.is_on_one_host) {
  load(launcher);
  int is_initialized = 0;
  check(calls_->is_initialized(&is_initialized));
  finalizes_ = is_initialized == 0;
  if (finalizes_ && launcher.lacks_pmi) {
    refuse(
        "This is one of {} tasks that srun started without PMI, so {} cannot join them, and each would do the whole "
        "job. Give srun --mpi=pmix or --mpi=pmi2, or -n 1. {}",
        *launcher.ranks, file_, kHowToRunAlone);
  }
  const LastWords if_it_aborts(
      fmt::format("error: This process ended while {} was joining it to the other ranks. If you or a scheduler "
                  "stopped it, that is all. A rank can join only once, so give each command a launcher of its own. "
                  "Otherwise that MPI may not be the launcher's. {} {}",
                  file_, kHowToChooseMpi, kHowToRunAlone));
  if (finalizes_) check(calls_->initialize(for_threads ? 1 : 0));
  check(calls_->connect(&rank_, &size_, &has_threads_));
  if (launcher.ranks.value_or(size_) != size_) {
    refuse("This is one of {} ranks that {} started, but {} counts {}, so the two do not belong together. {} {}",
           *launcher.ranks, launcher.name, file_, size_, kHowToChooseMpi, kHowToRunAlone);
  }
}

MpiLibrary::~MpiLibrary() {
  if (!finalizes_) return;
  // MPICH 4.0 over UCX and TCP hangs if one rank finalizes while another is still in its last call.
  if (!is_on_one_host_) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  calls_->finalize();
}

void MpiLibrary::check(int error) const {
  if (error == 0) return;
  has_failed_ = true;
  std::array<char, 512> text{};
  calls_->explain(error, text.data(), text.size());
  fail("Another rank or the link to it may be down. {} says: {}", file_, text.data());
}

void MpiLibrary::broadcast(std::span<std::byte> bytes, int root) {
  constexpr size_t kMostAtOnce = size_t{1} << 26;  // counts are ints, and a heartbeat may have to wait behind it
  count_collective();
  for (size_t first = 0; first < bytes.size(); first += kMostAtOnce)
    check(calls_->broadcast(&bytes[first], static_cast<int>(std::min(kMostAtOnce, bytes.size() - first)), root));
}

void MpiLibrary::gather(std::span<const std::byte> own, std::span<std::byte> all) {
  count_collective();
  check(calls_->all_gather(own.data(), all.data(), static_cast<int>(own.size())));
}

void MpiLibrary::scatter(std::span<const std::byte> own, std::span<std::byte> received) {
  count_collective();
  check(calls_->all_to_all(own.data(), received.data(), static_cast<int>(own.size()) / size_));
}

void MpiLibrary::barrier() const { check(calls_->barrier()); }

void MpiLibrary::send(int rank, Tag tag, std::span<const std::byte> bytes) const {
  check(calls_->send(bytes.data(), static_cast<int>(bytes.size()), rank, static_cast<int>(tag)));
}

bool MpiLibrary::has_message(int rank, Tag tag) const {
  int found = 0;
  check(calls_->probe(rank, static_cast<int>(tag), &found));
  return found != 0;
}

void MpiLibrary::receive(int rank, Tag tag, std::span<std::byte> bytes) const {
  check(calls_->receive(bytes.data(), static_cast<int>(bytes.size()), rank, static_cast<int>(tag)));
}

void MpiLibrary::abort(int status) const {
  // A failed call often means that a rank has died. Only the launcher can say which, and an abort would silence it.
  if (has_failed_) std::this_thread::sleep_for(std::chrono::seconds(3));
  let_launcher_read_errors();
  // MPI_Abort waits for the launcher's answer, which may have to cross a dead link.
  std::thread([status] {
    std::this_thread::sleep_for(std::chrono::seconds(3));
    std::_Exit(status);
  }).detach();
  calls_->abort(status);
  std::_Exit(status);
}

}  // namespace manyfit
