#include "tests/cuda/emulator/fiber.hpp"

#include <utility>

#include <ucontext.h>

#include "tests/cuda/emulator/sanitizers.hpp"

namespace emulator {
namespace {

thread_local Fiber* starting = nullptr;

// The compiler requires this to be apart from the function with __builtin_setjmp.
[[gnu::noinline]] void jump(void** registers) { __builtin_longjmp(registers, 1); }

[[gnu::noinline]] void start_on(std::byte* stack, size_t bytes, void (*function)()) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = bytes};
  context.uc_link = nullptr;
  makecontext(&context, function, 0);
  setcontext(&context);
}

}  // namespace

Fiber::Fiber(std::function<void()> body)
    : body_(std::move(body)),
      stack_(std::make_unique_for_overwrite<std::byte[]>(kStackBytes)),
      inside_{
          .stack = stack_.get(), .stack_bytes = kStackBytes, .tsan = under_tsan() ? __tsan_create_fiber(0) : nullptr} {}

Fiber::~Fiber() {
  if (under_tsan()) __tsan_destroy_fiber(inside_.tsan);
}

void Fiber::resume() {
  if (under_tsan()) outside_.tsan = __tsan_get_current_fiber();
  pass(outside_, inside_);
}

void Fiber::yield() { pass(inside_, outside_); }

void Fiber::enter() {
  Fiber& self = *starting;
  if (under_asan()) __sanitizer_finish_switch_fiber(nullptr, &self.outside_.stack, &self.outside_.stack_bytes);
  self.body_();
}

[[gnu::noinline]] void Fiber::pass(Side& from, Side& to) {
  void* fake_stack = nullptr;
  if (__builtin_setjmp(from.registers) == 0) {
    if (under_asan()) __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
    if (under_tsan()) __tsan_switch_to_fiber(to.tsan, __tsan_switch_to_fiber_no_sync);
    if (std::exchange(started_, true)) jump(to.registers);
    starting = this;
    start_on(stack_.get(), kStackBytes, enter);
  }
  if (under_asan()) __sanitizer_finish_switch_fiber(fake_stack, &to.stack, &to.stack_bytes);
}

}  // namespace emulator
