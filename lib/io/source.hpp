// The files behind the paths that a user gives, and what each of them is.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <manyfit/table.hpp>

#include "lib/io/bytes/byte_stream.hpp"

namespace manyfit {

enum class Format { text, npy, npz };

struct OpenSource {
  Format format = Format::text;
  Stream stream;  ///< Decompressed.
  /// The same bytes for reading in any order; null for a pipe and for gzip.
  std::shared_ptr<const InputFile> file;
  std::string member;
};

class Source {
 public:
  /// "data.npz:x_train" names one array of an archive.
  explicit Source(const std::filesystem::path& path);

  /// The file itself, without the name of an array.
  const std::filesystem::path& path() const { return path_; }

  /// Copies a pipe to a scratch file, so that it can be opened more than once.
  void keep();
  /// The content decides the format, not the name. Formats that manyfit does not read are refused with a way out.
  OpenSource open() const;

 private:
  std::filesystem::path path_;
  std::string member_;
  std::shared_ptr<const InputFile> kept_;
};

/// Whether a folder that is read as a table would take this file in.
bool is_table_file(const std::filesystem::path& path);

/// A folder stands for the tables in it, in order of name. Its other files are named in `skipped`.
std::vector<Source> list_sources(std::span<const std::filesystem::path> paths, std::vector<Guess>& skipped);

}  // namespace manyfit
