// A collective waits as long for a dead rank as for a busy one. So a thread on each rank gives signs of life, whatever
// the rank is doing, and ends the job when another's have stopped. Rank 0 watches all the others, and they watch it.
#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <string>
#include <vector>

#include "lib/devices/mpi_library.hpp"

namespace manyfit {

/// All ranks start and stop it together.
class Heartbeat {
 public:
  /// `timeout` is in seconds, and `hosts` are by rank.
  Heartbeat(MpiLibrary& mpi, double timeout, std::vector<std::string> hosts);

  void start();
  /// Waits for all ranks. It ends the job unless all have made the same collectives, and agree on `for_good`.
  void stop(bool for_good);

 private:
  /// A beat says how many collectives its rank takes part in, which is known only once it has come to stop.
  static constexpr int64_t kStillWorking = INT64_MAX;

  struct Peer {
    int rank;
    int64_t beats = 0;
    int64_t collectives = kStillWorking;
    int missed = 0;  ///< beats in a row. A clock would also count the time for which the whole job was suspended.
  };

  template <class Work>
  void end_job_on_failure(const Work& work) const;
  void beat();
  void receive_beat(Peer& peer);
  void listen_to(Peer& peer);
  void settle(bool for_good);

  MpiLibrary& mpi_;
  double timeout_;
  double period_;
  std::vector<std::string> hosts_;
  std::vector<Peer> peers_;
  int64_t beats_ = 0;
  int64_t last_collective_ = 0;
  std::atomic<const int64_t*> message_ = &kStillWorking;
  std::promise<void> stopped_;
  std::future<void> thread_;
};

}  // namespace manyfit
