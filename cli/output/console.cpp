#include "cli/output/console.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <manyfit/error.hpp>

#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

bool status_is_shown = false;
bool results_are_diverted = false;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

size_t width_of(int descriptor, size_t otherwise) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : otherwise;
}

bool write_to(std::FILE* stream, std::string_view bytes) {
  return std::fwrite(bytes.data(), 1, bytes.size(), stream) == bytes.size() && std::fflush(stream) == 0;
}

void write_result(std::string_view bytes) {
  show_status("");
  if (write_to(results_are_diverted ? stderr : stdout, bytes) || results_are_diverted) return;
  if (errno == EPIPE) throw ClosedPipe();
  throw Error(std::string("Cannot write to standard output: ") + std::strerror(errno) + ".");
}

/// A message is one line, unless it ends by quoting a text with carets under the mistake in it.
std::string printable_message(std::string_view message) {
  constexpr std::string_view kIndented = "\n  ";
  const size_t carets = message.rfind(kIndented);
  const bool points = message.ends_with('^') && carets != std::string_view::npos && carets > 0;
  const size_t quote = points ? message.rfind(kIndented, carets - 1) : std::string_view::npos;
  if (quote == std::string_view::npos) return printable(message);
  return printable(message.substr(0, quote)) + printable(message.substr(quote), LineEnds::keep);
}

void write_message(const std::string& kind, const std::string& colour, std::string_view message) {
  show_status("");
  const bool coloured = has_status_line() && environment("NO_COLOR").empty();
  const std::string label = coloured ? "\033[1;" + colour + "m" + kind + ":\033[0m " : kind + ": ";
  write_to(stderr, label + printable_message(message) + "\n");
}

}  // namespace

void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // It gets the lowest free number, which is this stream's, and is open in the direction that nobody uses.
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

void print(std::string_view text) { write_result(printable(text, LineEnds::keep)); }

void print_data(std::string_view data) { isatty(STDOUT_FILENO) != 0 ? print(data) : write_result(data); }

size_t output_width() { return width_of(STDOUT_FILENO, 100); }

bool is_standard_output(const std::filesystem::path& path) {
  struct stat named {};
  struct stat output {};
  return stat(path.c_str(), &named) == 0 && !S_ISCHR(named.st_mode) && fstat(STDOUT_FILENO, &output) == 0 &&
         named.st_dev == output.st_dev && named.st_ino == output.st_ino;
}

void print_to_standard_error() { results_are_diverted = true; }

void note(std::string_view message) { write_message("note", "36", message); }

void warn(std::string_view message) { write_message("warning", "33", message); }

void report_error(std::string_view message) { write_message("error", "31", message); }

bool has_status_line() { return isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"; }

size_t status_width() { return width_of(STDERR_FILENO, 80) - 1; }  // a line that wraps cannot be redrawn

void show_status(std::string_view line) {
  if (line.empty() && !status_is_shown) return;
  write_to(stderr, "\r" + printable(line) + "\033[K");
  status_is_shown = !line.empty();
}

}  // namespace manyfit::cli
