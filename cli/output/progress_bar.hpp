#pragma once

#include <manyfit/ensemble.hpp>

namespace manyfit::cli {

/// A line that is redrawn on a terminal. In a log it is a plain line now and then.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(const Progress& progress);

 private:
  double last_logged_ = 0;
};

}  // namespace manyfit::cli
