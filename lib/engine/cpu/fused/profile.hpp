#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "lib/program/program.hpp"

namespace manyfit::cpu {

/// Where an engine's training steps spend their time. If the variable MANYFIT_PROFILE asks for that, it goes to
/// standard error as the engine ends.
class Profile {
 public:
  /// Of some steps of one member.
  struct Times {
    std::vector<int64_t> nanoseconds;  ///< for each instruction
    int64_t in_all = 0;
    int64_t steps = 0;
    int64_t rows = 0;
  };

  Profile();
  Profile(Profile&&) = delete;
  ~Profile();

  bool is_wanted() const { return is_wanted_; }
  /// Any thread may call it.
  void add(const std::shared_ptr<const Program>& program, const Times& times);

 private:
  bool is_wanted_;
  bool lists_program_;  ///< instruction by instruction, where a user gets the like ones together
  std::mutex mutex_;
  std::map<std::shared_ptr<const Program>, Times> totals_;
};

}  // namespace manyfit::cpu
