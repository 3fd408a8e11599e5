#include "ensemble/training/sharing.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "ensemble/training/member_state.hpp"
#include "ensemble/training/where.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

void send_from(int rank, Roster& roster, std::span<const size_t> members) {
  const bool sends = rank == world().rank();
  std::vector<Figures> figures;
  std::vector<float> vectors;
  for (const size_t member : members.first(sends ? members.size() : 0)) {
    figures.push_back(figures_of(roster, member));
    for_each_vector(roster, member,
                    [&](std::span<float> values) { vectors.insert(vectors.end(), values.begin(), values.end()); });
  }
  world().broadcast(figures, rank);
  world().broadcast(vectors, rank);
  const float* next = vectors.data();
  for (size_t i = 0; !sends && i < members.size(); ++i) {
    restore(roster, members[i], figures[i]);
    for_each_vector(roster, members[i], [&](std::span<float> values) {
      std::copy_n(std::exchange(next, next + values.size()), values.size(), values.begin());
    });
  }
}

}  // namespace

/// The longest first, each to the part that has least so far (Graham 1969).
Shares deal(Roster& roster, std::span<const size_t> members, size_t parts) {
  if (parts == 1) return {{members.begin(), members.end()}};
  std::vector<std::pair<double, size_t>> queue;
  for (const size_t member : members) {
    const TrainedMember& record = roster.model().members[member];
    queue.emplace_back(-(roster.options(member).epochs[record.id] - record.epochs + 1e-3) * roster.epoch_cost(member),
                       member);
  }
  std::ranges::sort(queue);
  Shares shares(parts);
  std::vector<double> work(parts);
  for (const auto& [minus_cost, member] : queue) {
    const auto part = std::ranges::min_element(work) - work.begin();
    work[part] -= minus_cost;
    shares[part].push_back(member);
  }
  for (std::vector<size_t>& share : shares) std::ranges::sort(share);
  return shares;
}

void exchange(Roster& roster, const Shares& by_rank) {
  if (by_rank.size() == 1) return;
  const Model& model = roster.model();
  for (int rank = 0; rank < world().size(); ++rank) {
    // In pieces, so that a message is never a second copy of all the weights.
    constexpr size_t kFloatsAtOnce = 1 << 22;
    for (std::span left(by_rank[rank]); !left.empty();) {
      size_t count = 0;
      for (size_t floats = 0; count < left.size() && floats < kFloatsAtOnce; ++count) {
        floats += model.networks[model.members[left[count]].network].parameters();
      }
      send_from(rank, roster, left.first(count));
      left = left.subspan(count);
    }
  }
}

void require_same_trials(std::span<const Settings> trials) {
  if (world().size() == 1) return;
  std::string text;
  for (const Settings& settings : trials) {
    for (const auto& [name, value] : settings) {
      std::visit([&, &key = name](const auto& any) { text += fmt::format("{}={},", key, any); }, value);
    }
    text += ";";
  }
  require_same(std::hash<std::string>()(text), "trials", "All must run the same, so give their optimizers one seed.");
}

void check_that_ranks_agree(Roster& roster) {
  if (world().size() == 1) return;
  require_same(std::hash<std::string>()(roster.job().options().init.string()), "paths for --init",
               "Give all the same.");
  std::string options = std::to_string(roster.model().members.size());
  for (const auto& [name, value] : identifying_options(roster.job())) options.append(name).append(value);
  require_same(std::hash<std::string>()(options), "options", "Give all the same command.");
  require_same_data(roster.job().checksum());
}

}  // namespace manyfit
