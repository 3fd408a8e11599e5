#include "tests/cli/shell.hpp"

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <utility>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace manyfit::test {
namespace {

namespace fs = std::filesystem;

std::string small_table() {
  const std::array<std::string, 3> colours{"red", "green", "blue"};
  std::ostringstream csv;
  csv << "id,a,b,colour,y,kind\n";
  for (int row = 0; row < 90; ++row) {
    const double a = row * 37 % 101 / 10.0;
    const double b = row * 53 % 89 / 10.0;
    csv << row + 1 << ',' << a << ',' << (row % 15 == 7 ? "" : std::to_string(b)) << ',' << colours[row % 3] << ','
        << 2 * a - b + row % 3 << ',' << (a > b ? "high" : "low") << '\n';
  }
  return csv.str();
}

int exit_status(int wait_status) { return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -WTERMSIG(wait_status); }

}  // namespace

Shell::Shell() {
  std::string pattern = (fs::temp_directory_path() / "manyfit-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  folder_ = pattern;
  write("small.csv", small_table());
}

Shell::~Shell() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string Shell::in_folder(const std::string& command) const {
  return "cd '" + folder_.string() + "' && export TERM=xterm NO_COLOR=1 PATH='" +
         fs::path(MANYFIT_PROGRAM).parent_path().string() + "':\"$PATH\" && " + command;
}

Outcome Shell::run(const std::string& command) const {
  const int status = std::system(in_folder("(" + command + ") </dev/null >.out 2>.err").c_str());
  Outcome outcome{exit_status(status), read(".out"), read(".err")};
  if ((outcome.out + outcome.err).find("⟦") != std::string::npos)
    throw std::runtime_error(command + " left a setting unspelled: " + outcome.out + outcome.err);
  return outcome;
}

std::string Shell::output_of(const std::string& command) const {
  const Outcome outcome = run(command);
  if (outcome.status == 0) return outcome.out;
  throw std::runtime_error(command + " ended with " + std::to_string(outcome.status) + ": " + outcome.err);
}

Outcome Shell::run_on_terminal(const std::string& command, const std::string& cue, int signal) const {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0 || grantpt(terminal) != 0 || unlockpt(terminal) != 0) throw std::runtime_error("no terminal");
  const int screen = open(ptsname(terminal), O_RDWR | O_NOCTTY);
  const std::string line = in_folder("exec " + command);
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot start " + command);
  if (child == 0) {
    dup2(screen, STDOUT_FILENO);
    dup2(screen, STDERR_FILENO);
    execl("/bin/sh", "sh", "-c", line.c_str(), nullptr);
    _exit(127);
  }
  close(screen);

  Outcome outcome;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = ::read(terminal, buffer.data(), buffer.size())) > 0;) {
    outcome.out.append(buffer.data(), size);
    if (signal != 0 && outcome.out.find(cue) != std::string::npos) kill(child, std::exchange(signal, 0));
  }
  close(terminal);
  waitpid(child, &outcome.status, 0);
  outcome.status = exit_status(outcome.status);
  return outcome;
}

void Shell::write(const std::string& name, const std::string& text) const {
  std::ofstream(path(name), std::ios::binary) << text;
}

std::string Shell::read(const std::string& name) const {
  std::ostringstream text;
  text << std::ifstream(path(name), std::ios::binary).rdbuf();
  return text.str();
}

void Shell::write_array(const std::string& name, const std::string& shape, const std::vector<float>& values) const {
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': " + shape + ", }";
  header.resize(117, ' ');
  const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  write(name, std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + "\n" + bytes);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace manyfit::test
