#pragma once

#include <span>
#include <string>
#include <vector>

#include <manyfit/task.hpp>

namespace manyfit {

/// Holds back what there is to say of each group, so that a thousand groups do not give a thousand warnings.
class GroupNotices {
 public:
  explicit GroupNotices(std::span<const std::string> names) : names_(names), messages_(names.size()) {}

  /// Each group's may be called on a thread of its own.
  Notify of(size_t group);
  void forget(size_t group) { messages_[group].clear(); }
  /// Tells each message once, with the groups that it is about. Beyond the first few it only names those.
  void tell_all(const Notify& notify) const;

 private:
  std::span<const std::string> names_;
  std::vector<std::vector<std::string>> messages_;
};

}  // namespace manyfit
