#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace emulator {

/// A function with a stack of its own, which runs only while it is being resumed. ThreadSanitizer takes it for a
/// thread, and sees no order between it and its caller.
class Fiber {
 public:
  /// `body` must never return.
  explicit Fiber(std::function<void()> body);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Runs the body until it yields.
  void resume();
  void yield();

  bool stack_holds(const void* address) const {
    return static_cast<size_t>(static_cast<const std::byte*>(address) - stack_.get()) < kStackBytes;
  }

 private:
  static constexpr size_t kStackBytes = size_t{256} * 1024;  // a sanitizer writes its report on this stack

  /// A place to go on from. swapcontext would cost two system calls for each of many million switches.
  struct Side {
    void* registers[5]{};
    const void* stack = nullptr;
    size_t stack_bytes = 0;
    void* tsan = nullptr;
  };

  static void enter();
  void pass(Side& from, Side& to);

  std::function<void()> body_;
  std::unique_ptr<std::byte[]> stack_;
  bool started_ = false;
  Side inside_;
  Side outside_;
};

}  // namespace emulator
