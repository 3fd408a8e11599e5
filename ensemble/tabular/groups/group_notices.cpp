#include "ensemble/tabular/groups/group_notices.hpp"

#include <algorithm>
#include <map>

#include "ensemble/tabular/groups/grouped_rows.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {

Notify GroupNotices::of(size_t group) {
  return [&own = messages_[group]](const std::string& message) { own.push_back(message); };
}

void GroupNotices::tell_all(const Notify& notify) const {
  constexpr size_t kMostTold = 4;
  std::vector<std::string_view> told;
  std::map<std::string_view, std::vector<std::string>> about;
  std::vector<std::string> untold;
  for (size_t group = 0; group < names_.size(); ++group) {
    for (const std::string& message : messages_[group]) {
      if (told.size() < kMostTold && about.try_emplace(message).second) told.push_back(message);
      std::vector<std::string>& names = about.contains(message) ? about.at(message) : untold;
      if (names.empty() || names.back() != names_[group]) names.push_back(names_[group]);
    }
  }
  for (const std::string_view message : told) tell(notify, "In {}: {}", the_groups(about.at(message)), message);
  if (!untold.empty()) tell(notify, "There are more warnings, about {}.", the_groups(untold));
}

}  // namespace manyfit
