#include "lib/devices/world.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <unistd.h>

namespace manyfit {

void World::join() {
  if (mpi_ || !is_under_launcher()) return;
  mpi_ = std::make_unique<MpiLibrary>();
  rank_ = mpi_->rank();
  size_ = mpi_->size();

  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const auto hosts = gather(host);
  local_rank_ = static_cast<int>(std::count(hosts.begin(), hosts.begin() + rank_, host));
  local_size_ = static_cast<int>(std::ranges::count(hosts, host));
}

void World::leave() { *this = World(); }

void World::abort(int status) const {
  if (mpi_) mpi_->abort(status);
  std::_Exit(status);
}

World& world() {
  static World& instance = *new World;  // never destroyed: at exit, finalizing could wait for ranks that go on
  return instance;
}

}  // namespace manyfit
