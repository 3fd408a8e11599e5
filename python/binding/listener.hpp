#pragma once

#include <chrono>
#include <exception>
#include <utility>

#include <manyfit/ensemble.hpp>

#include "python/binding/binding.hpp"

namespace manyfit::python {

/// Carries the library's callbacks to Python. An exception there, Ctrl-C included, does not unwind the library: it asks
/// for an orderly stop, which writes any checkpoint, and is raised afterwards.
class Listener {
 public:
  /// `progress` may be None.
  explicit Listener(nb::object notify, nb::object progress = nb::none())
      : notify_(std::move(notify)), progress_(std::move(progress)) {}
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  /// They must not outlive the listener.
  Notify notify();
  Callbacks callbacks();

  /// Runs `work` without the GIL.
  template <class Work>
  auto run(const Work& work) {
    try {
      auto result = without_gil(work);
      raise_pending();
      return result;
    } catch (...) {
      raise_pending();  // stopping early may itself have caused the failure
      throw;
    }
  }

 private:
  template <class Call>
  void in_python(const Call& call);
  bool should_stop();
  void raise_pending();

  nb::object notify_;
  nb::object progress_;
  std::exception_ptr pending_;
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace manyfit::python
