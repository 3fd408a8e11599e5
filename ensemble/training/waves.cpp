#include "ensemble/training/waves.hpp"

#include <algorithm>
#include <cmath>
#include <new>

#include "ensemble/training/checkpoint.hpp"
#include "ensemble/training/sharing.hpp"
#include "ensemble/training/wave.hpp"
#include "ensemble/training/where.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

constexpr double kUsualLegSeconds = 60;

struct Seating {
  std::vector<Roster::Placement> placements;  ///< one for each network on each device
  std::vector<size_t> device_of;              ///< by placement
  std::vector<Wave::Seat> seats;              ///< network after network, with the devices mixed
};

/// Devices that divide the rows count as one here.
using Devices = std::vector<std::vector<BackendRequest>>;

Devices devices_of(const Roster& roster) {
  const std::vector<BackendRequest> all = backend_requests(roster.job().options(), roster.case_for_cpu());
  if (roster.job().divides_rows()) return {all};
  Devices devices;
  for (const BackendRequest& device : all) devices.push_back({device});
  return devices;
}

Seating seat(Roster& roster, std::span<const size_t> members, const Devices& devices, bool pauses) {
  const size_t result_bytes = roster.bytes_to_come(pauses);
  const auto network_of = [&](size_t member) { return roster.model().members[member].network; };
  Seating seating;
  Shares shares = deal(roster, members, devices.size());
  for (size_t device = 0; device < devices.size(); ++device) {
    std::vector<size_t>& own = shares[device];
    std::ranges::stable_sort(own, std::less(), network_of);
    for (auto first = own.begin(); first != own.end();) {
      const auto last = std::ranges::upper_bound(first, own.end(), network_of(*first), std::less(), network_of);
      seating.placements.push_back(roster.place({first, last}, devices[device], result_bytes));
      seating.device_of.push_back(device);
      for (; first != last; ++first) seating.seats.push_back({*first, seating.placements.size() - 1});
    }
  }
  std::ranges::sort(seating.seats, {}, [&](Wave::Seat own) { return std::pair(network_of(own.member), own.member); });
  return seating;
}

/// Until the members have arrived, the leg is over, or training stops.
void run_waves(Roster& roster, std::span<const size_t> members, double share) {
  const Devices devices = devices_of(roster);
  const Seating seating = seat(roster, members, devices, share < 1 || !roster.job().options().checkpoint.empty());
  double capacity = 1;
  for (std::span left(seating.seats); !left.empty();) {
    size_t count = 0;
    for (std::vector<double> full(devices.size()); count < left.size(); ++count) {
      const size_t placement = left[count].placement;
      const double own = full[seating.device_of[placement]] +=
          1 / static_cast<double>(seating.placements[placement].wave_size);
      if (count > 0 && own > capacity + 1e-9) break;
    }
    std::optional<Wave> wave;
    try {
      wave.emplace(roster, left.first(count), seating.placements, share);
    } catch (const std::bad_alloc&) {
      if (count == 1 || roster.job().row_holders().size() > 1) throw;  // the other ranks have gone on
      capacity /= 2;
      continue;
    }
    wave->train();
    wave->collect();
    if (roster.monitor().stopped() || roster.monitor().leg_is_over()) return;
    left = left.subspan(count);
  }
}

}  // namespace

void train_in_waves(Roster& roster, std::vector<size_t> members, double share) {
  const Options& options = roster.job().options();
  const World& ranks = roster.job().member_holders();
  Monitor& monitor = roster.monitor();
  const auto has_arrived = [&](size_t member) {
    return roster.standing(member).ended ||
           roster.model().members[member].epochs >= Wave::pause_of(roster, member, share);
  };
  roster.weigh();
  const size_t any = members.empty() ? 0 : members.front();
  for (std::erase_if(members, has_arrived); !members.empty() && !monitor.stopped();
       std::erase_if(members, has_arrived)) {
    const Shares by_rank = deal(roster, members, ranks.size());
    for (int rank = 0; rank < ranks.size(); ++rank) {
      for (const size_t member : by_rank[rank]) monitor.set_elsewhere(member, rank != ranks.rank());
    }
    monitor.begin_leg(options.checkpoint.empty() ? INFINITY : options.checkpoint_every.value_or(kUsualLegSeconds));
    run_waves(roster, by_rank[ranks.rank()], share);
    exchange(roster, by_rank);
    monitor.agree_on_stopping();
    save_checkpoint(roster);
  }
  // With nothing left to do here, the model must still say where it would have run.
  if (roster.model().engine.empty() && !roster.model().members.empty())
    roster.place({&any, 1}, devices_of(roster).front());
}

}  // namespace manyfit
