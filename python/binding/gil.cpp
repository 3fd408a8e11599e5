#include "python/binding/gil.hpp"

#include <chrono>
#include <optional>
#include <thread>

#include <pthread.h>

namespace manyfit::python {
namespace {

namespace nb = nanobind;

/// The GIL guards it.
struct Calls {
  int running = 0;
  std::optional<std::thread::id> exiting_thread;
};

Calls& calls() {
  static Calls state;
  return state;
}

void wait_for_calls() {
  constexpr std::chrono::milliseconds kBetweenLooks(5);
  calls().exiting_thread = std::this_thread::get_id();
  while (calls().running > 0) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const nb::gil_scoped_release released;
    std::this_thread::sleep_for(kBetweenLooks);
  }
}

PyThreadState* begin_call() {
  leave_if_exiting();
  ++calls().running;
  return PyEval_SaveThread();
}

}  // namespace

GilReleased::GilReleased() : state_(begin_call()) {}

GilReleased::~GilReleased() {
  PyEval_RestoreThread(state_);
  --calls().running;
}

void leave_if_exiting() {
  const std::optional<std::thread::id> exiting = calls().exiting_thread;
  if (!exiting || *exiting == std::this_thread::get_id()) return;
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

void wait_for_calls_at_exit() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&wait_for_calls));
  pthread_atfork(nullptr, nullptr, [] { calls() = {}; });  // a child has none of the other threads
}

}  // namespace manyfit::python
