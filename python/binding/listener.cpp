#include "python/binding/listener.hpp"

#include <manyfit/devices.hpp>

namespace manyfit::python {

template <class Call>
void Listener::in_python(const Call& call) {
  if (pending_) return;
  const nb::gil_scoped_acquire held;
  try {
    call();
  } catch (const nb::python_error&) {
    pending_ = std::current_exception();
  }
}

Notify Listener::notify() {
  return [this](const std::string& message) { in_python([&] { notify_(to_message(message)); }); };
}

Callbacks Listener::callbacks() {
  Callbacks callbacks{.should_stop = [this] { return should_stop(); }};
  if (Ranks::rank() != 0) return callbacks;  // the first speaks for all
  callbacks.notify = notify();
  if (!progress_.is_none()) {
    callbacks.progress = [this](const Progress& progress) { in_python([&] { progress_(Progress(progress)); }); };
  }
  return callbacks;
}

bool Listener::should_stop() {
  // A busy Python thread takes milliseconds to give up the GIL.
  constexpr std::chrono::milliseconds kBetweenLooks(50);
  if (const auto now = std::chrono::steady_clock::now(); now >= next_look_) {
    next_look_ = now + kBetweenLooks;
    in_python([] {
      leave_if_exiting();
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  }
  return pending_ != nullptr;
}

void Listener::raise_pending() {
  if (pending_) std::rethrow_exception(std::exchange(pending_, nullptr));
}

}  // namespace manyfit::python
