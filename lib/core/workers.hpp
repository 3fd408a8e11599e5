// oneTBB ends the process if it cannot start a worker thread, and hangs in a child forked while it has any.
// This keeps it from both.
#pragma once

#include <atomic>
#include <mutex>

namespace manyfit {

class Workers {
 public:
  /// While one lives, a fork leaves the workers running.
  class Use {
   public:
    Use();
    Use(Use&&) = delete;
    ~Use();
  };

  /// `usable_cores()`, read once in each process.
  int cores();
  /// As many of `threads` as the process can run.
  int grant(int threads);
  /// In a child whose parent could not stop them for the fork. It must keep away from oneTBB.
  bool are_lost() const { return lost_; }

 private:
  friend Workers& workers();
  void before_fork();
  void in_parent();
  void in_child();

  std::mutex mutex_;
  int uses_ = 0;
  std::atomic<int> cores_ = 0;
  std::atomic<int> granted_ = 1;
  std::atomic<bool> at_limit_ = false;
  bool stopped_ = true;
  bool lost_ = false;
};

Workers& workers();

}  // namespace manyfit
