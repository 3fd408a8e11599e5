// While ranks join, MPI may wait for ever, or end the process without returning. These two say what is going on.
#pragma once

#include <cstdio>
#include <future>
#include <string>

namespace manyfit {

/// Prints a line on standard error if it lives for longer than `seconds`.
class NoteIfSlow {
 public:
  NoteIfSlow(double seconds, std::string line);
  ~NoteIfSlow() { done_.set_value(); }

 private:
  std::promise<void> done_;
  std::future<void> waiter_;
};

/// Prints a line on standard error if the process ends while it lives, in whatever way.
class LastWords {
 public:
  explicit LastWords(const std::string& line);
  LastWords(LastWords&&) = delete;
  ~LastWords();

 private:
  std::FILE* witness_;
};

}  // namespace manyfit
