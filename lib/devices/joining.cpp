#include "lib/devices/joining.hpp"

#include <chrono>
#include <utility>

namespace manyfit {

NoteIfSlow::NoteIfSlow(double seconds, std::string line)
    : waiter_(std::async(std::launch::async, [seconds, line = std::move(line), done = done_.get_future()] {
        if (done.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::timeout)
          std::fprintf(stderr, "%s\n", line.c_str());
      })) {}

// Open MPI leaves by _exit and MPICH by a signal, so only another process can speak for this one.
LastWords::LastWords(const std::string& line)
    : witness_(popen(R"(read -r words; read -r survived || printf '%s\n' "$words" >&2)", "we")) {
  if (witness_ == nullptr) return;
  std::fprintf(witness_, "%s\n", line.c_str());
  std::fflush(witness_);
}

LastWords::~LastWords() {
  if (witness_ == nullptr) return;
  std::fputs("\n", witness_);
  pclose(witness_);
}

}  // namespace manyfit
