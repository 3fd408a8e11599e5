// A stack's members, whatever graphs they run: their settings, and their vectors in main memory.
#pragma once

#include <memory>

#include <manyfit/stack.hpp>

#include "lib/engine/backend.hpp"
#include "lib/engine/host_vectors.hpp"

namespace manyfit {

class Engines;

/// The CPU's engines work in these vectors. Any other has a copy, which comes back only when it is needed here.
class Members {
 public:
  /// `variables` is any network with the members' variables.
  Members(Network variables, std::vector<Member> members, ParameterGroups parameter_groups);

  const Network layout;
  std::vector<Member> all;
  const ParameterGroups groups;

  size_t size() const { return all.size(); }
  size_t length() const { return layout.parameters(); }
  /// What predictions take.
  Part judged() const { return averages_ ? Part::average : Part::weights; }
  /// Those that training changes.
  std::vector<Part> learning_parts() const;
  Workload workload(const Network& network, size_t batch_size = 64) const;

  /// Up to date.
  HostVectors<float>& vectors();
  /// The same, for a caller who will change them.
  HostVectors<float>& vectors_to_change();
  std::shared_ptr<HostVectors<float>> share();
  bool are_shared() const { return are_shared_; }
  uint64_t version() const { return version_; }

  const Network::Place& place_of(const std::string& name) const;
  Array read(Part part, const std::string& name);
  /// `what` names the values in a refusal.
  void write(Part part, const std::string& name, const ArrayView& values, std::string_view what);
  /// A member whose moments are no numbers begins its optimizer anew, so that new weights can mend it.
  void forget_failed_moments();

 private:
  friend class Engines;

  bool averages_;
  std::shared_ptr<HostVectors<float>> vectors_;
  bool are_shared_ = false;
  uint64_t version_ = 1;      ///< rises whenever a vector changes
  Engines* ahead_ = nullptr;  ///< those whose copies may be newer than the vectors here
};

/// Checks the options, and gives each member its own.
std::vector<Member> members_for(const StackOptions& options);
ParameterGroups groups_for(const Network& layout, const StackOptions& options);
void expect_one_each(const Options& options, size_t members);
/// Whether the networks' members have the same variables.
bool have_one_layout(const Network& a, const Network& b);
bool have_same_inputs(const Network& a, const Network& b);

bool are_finite(std::span<const float> values);

}  // namespace manyfit
