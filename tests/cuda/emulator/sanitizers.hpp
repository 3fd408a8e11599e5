// The sanitizers' interfaces, null in a program that lacks them. The emulator itself is never instrumented: its
// scheduler is the one thing that may pass between fibers without a barrier.
#pragma once

#include <sanitizer/asan_interface.h>
#include <sanitizer/tsan_interface.h>

#pragma weak __asan_poison_memory_region
#pragma weak __asan_unpoison_memory_region
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber
#pragma weak __tsan_acquire
#pragma weak __tsan_release
#pragma weak __tsan_create_fiber
#pragma weak __tsan_destroy_fiber
#pragma weak __tsan_get_current_fiber
#pragma weak __tsan_switch_to_fiber

namespace emulator {

inline bool under_asan() { return __sanitizer_start_switch_fiber != nullptr; }
inline bool under_tsan() { return __tsan_switch_to_fiber != nullptr; }

/// What a thread did before release(key) happens before what another does after acquire(key).
inline void release(void* key) {
  if (under_tsan()) __tsan_release(key);
}
inline void acquire(void* key) {
  if (under_tsan()) __tsan_acquire(key);
}

}  // namespace emulator
