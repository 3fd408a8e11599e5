// The checkpoint file. docs/long-runs.md has its format.
#pragma once

#include <filesystem>
#include <optional>
#include <set>

#include "ensemble/tabular/history.hpp"
#include "ensemble/training/state/flat_state.hpp"
#include "lib/io/safetensors.hpp"

namespace manyfit {

/// Among a header's options, the checksum of any networks and loss that are graphs of the user's own.
constexpr const char* kCodeOption = "own_code";

/// The trials that the tuned recipe has in mind for a mix. A checkpoint keeps them, since a release may change the
/// recipe.
struct MixPlan {
  size_t quick;  ///< how many trials come before the probe
  Settings probe;
  std::vector<Settings> thorough;
  std::vector<Settings> affordable;       ///< the thorough ones, with the epochs that they get without a time budget
  std::vector<std::vector<Vary>> spaces;  ///< from which a time budget draws further trials in turn
};

/// How far a sweep or a mix has come.
struct SearchState {
  int stage = 0;  ///< the stages of halving or pbt that are behind it
  std::vector<TrialRecord> trials{};
  std::set<size_t> cut{};  ///< the trials that halving has left behind
  std::optional<MixPlan> plan{};
};

/// What tells one run from another, and how far its search has come.
struct CheckpointHeader {
  Spelling options;  ///< held-out tables count by their contents, through the checksum
  size_t rows;
  uint32_t checksum;
  size_t members;  ///< without the refits
  SearchState search;
  Rules rules;
  GroupRecipes groups{};
};

/// Whole or not at all.
void write_checkpoint(const std::filesystem::path& path, const CheckpointHeader& header,
                      std::span<MemberState> members);

bool is_checkpoint(const std::filesystem::path& path);

/// A collective. Scripts make a name by making an empty file.
bool has_contents(const std::filesystem::path& path);

/// A checkpoint that is being read. Rank 0 reads it for all, so the others need no disk in common with it: the
/// constructor and `read_next` are collectives.
class Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path path);

  const CheckpointHeader& header() const { return header_; }
  History history() const;
  /// Refuses to go on with another run, and says how it differs.
  void require_same_run(const CheckpointHeader& now, std::span<const MemberState> members) const;

  /// Its members come in order, and then the refits.
  bool has_next() const { return next_ < states_.size(); }
  size_t original_of_next() const;
  void read_next(MemberState& member, size_t parameters);

 private:
  Spelling options_with_epochs() const;
  std::string difference_from(const CheckpointHeader& now, std::span<const MemberState> members) const;

  std::filesystem::path path_;
  std::optional<SafetensorsReader> file_;
  CheckpointHeader header_{};
  std::vector<FlatState> states_;
  size_t next_ = 0;
  size_t next_float_ = 0;
};

}  // namespace manyfit
