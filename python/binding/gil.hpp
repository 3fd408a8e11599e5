// Work without the GIL, and the interpreter's exit. Python ends by force a daemon thread that asks for the GIL once it
// is finalising, which aborts in C++ frames. So every call is out of the library before that begins.
#pragma once

#include <nanobind/nanobind.h>

namespace manyfit::python {

/// Lets other Python threads run for as long as it lives, and holds up the interpreter's exit.
class GilReleased {
 public:
  GilReleased();
  ~GilReleased();
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;

 private:
  PyThreadState* state_;
};

/// Raises SystemExit, which ends a thread quietly, if another thread is shutting Python down. It needs the GIL.
void leave_if_exiting();

/// Registers the wait for other threads' calls with atexit.
void wait_for_calls_at_exit();

using WithoutGil = nanobind::call_guard<GilReleased>;

template <class Work>
auto without_gil(const Work& work) {
  const GilReleased released;
  return work();
}

}  // namespace manyfit::python
