// Where the members of an own network start. A traced or stored graph does not say how its weights were first drawn.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lib/program/network.hpp"

namespace manyfit {

class InitialValues {
 public:
  /// Gives a member's vector, as `layout` has it.
  using Make = std::function<std::vector<float>(uint64_t seed, int id)>;

  InitialValues() = default;
  InitialValues(const Network& layout, Make make);
  /// From the vectors of a stack's members. Those may have been trained on the rows that are now held out, so only the
  /// distribution of each parameter's values is kept, and each new member draws from that. What is not trained comes
  /// from the stack's members in turn.
  InitialValues(const Network& layout, std::vector<std::vector<float>> members);

  /// A member's vector for a network that has those variables, and perhaps more. It depends on the seed and the id
  /// alone.
  std::vector<float> of(const Network& network, uint64_t seed, int id) const;

  /// What a user should know of a stack's, to follow "The network X".
  const std::string& remark() const { return remark_; }

 private:
  struct Stretch {
    size_t offset, size;
  };

  std::map<std::string, Stretch> stretches_;
  Make make_;
  std::string remark_;
};

}  // namespace manyfit
