#pragma once

#include <utility>

#include "tests/cuda/emulator/threads.hpp"

namespace emulator {

/// Sets on_launch() while it lives.
class ScopedHook {
 public:
  explicit ScopedHook(LaunchHook hook) { on_launch() = std::move(hook); }
  ScopedHook(const ScopedHook&) = delete;
  ScopedHook& operator=(const ScopedHook&) = delete;
  ~ScopedHook() { on_launch() = {}; }
};

}  // namespace emulator
