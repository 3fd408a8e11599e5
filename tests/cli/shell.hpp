#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace manyfit::test {

struct Outcome {
  int status = 0;
  std::string out{};
  std::string err{};
};

/// A shell in a new folder, with `manyfit` on its path. The folder starts with small.csv: id, a, b, colour, y and kind.
class Shell {
 public:
  Shell();
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  ~Shell();

  Outcome run(const std::string& command) const;
  /// The standard output of a command that has to succeed.
  std::string output_of(const std::string& command) const;
  /// Runs one program with both streams on a terminal, whose text comes back as `out`. Once that text has `cue`, the
  /// program is sent `signal`.
  Outcome run_on_terminal(const std::string& command, const std::string& cue = "", int signal = 0) const;

  std::filesystem::path path(const std::string& name) const { return folder_ / name; }
  void write(const std::string& name, const std::string& text) const;
  std::string read(const std::string& name) const;
  /// Writes a float32 .npy file. Its shape is in Python's words: "(4, 2)".
  void write_array(const std::string& name, const std::string& shape, const std::vector<float>& values) const;

 private:
  std::string in_folder(const std::string& command) const;

  std::filesystem::path folder_;
};

/// The start of a quick command that trains on small.csv. Later flags replace these.
inline const std::string kTrain = "manyfit train small.csv --recipe plain -n 3 --epochs 5 --hidden 8 --ignore id ";

std::vector<std::string> lines_of(const std::string& text);

}  // namespace manyfit::test
