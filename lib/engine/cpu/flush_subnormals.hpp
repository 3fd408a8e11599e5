#pragma once

#include <cstdint>

namespace manyfit::cpu {

/// While it lives, this thread treats subnormal numbers as zero. Decaying weights and moments pass through them, and on
/// many processors each one costs a hundred cycles.
class FlushSubnormals {
 public:
  FlushSubnormals() { set_mode(callers_mode_ | kFlush); }
  ~FlushSubnormals() { set_mode(callers_mode_); }
  FlushSubnormals(FlushSubnormals&&) = delete;

 private:
#if defined(__x86_64__)
  using Mode = uint32_t;
  static constexpr Mode kFlush = 0x8040;  // FTZ and DAZ in MXCSR
  static Mode mode() { return __builtin_ia32_stmxcsr(); }
  static void set_mode(Mode mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
  using Mode = uint64_t;
  static constexpr Mode kFlush = 1 << 24;  // FZ in FPCR
  static Mode mode() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set_mode(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Mode = int;
  static constexpr Mode kFlush = 0;
  static Mode mode() { return 0; }
  static void set_mode(Mode /*mode*/) {}
#endif

  Mode callers_mode_ = mode();
};

}  // namespace manyfit::cpu
