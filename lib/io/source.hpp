// The files behind the paths that a user gives, and what each of them is.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/table.hpp>

#include "lib/io/bytes/byte_stream.hpp"

namespace manyfit {

enum class Format { text, npy, npz, parquet };

inline bool is_array(Format format) { return format == Format::npy || format == Format::npz; }
inline std::string_view describe(Format format) {
  if (is_array(format)) return "an array";
  return format == Format::text ? "text" : "a Parquet file";
}

/// What the name of a folder such as year=2024 says of all rows in it. An empty value is a missing one.
struct Partition {
  std::string column;
  std::string value;
};

struct OpenSource {
  Format format = Format::text;
  Stream stream;  ///< Decompressed.
  /// The same bytes for reading in any order; null for a pipe and for gzip.
  std::shared_ptr<const InputFile> file;
  std::string member;
  std::vector<Partition> partitions;
};

class Source {
 public:
  /// "data.npz:x_train" names one array of an archive.
  explicit Source(const std::filesystem::path& path, std::vector<Partition> partitions = {});

  /// The file itself, without the name of an array.
  const std::filesystem::path& path() const { return path_; }

  /// Copies a pipe to a scratch file, so that it can be opened more than once.
  void keep();
  /// The content decides the format, not the name. Formats that manyfit does not read are refused with a way out.
  OpenSource open() const;

 private:
  std::filesystem::path path_;
  std::string member_;
  std::vector<Partition> partitions_;
  std::shared_ptr<const InputFile> kept_;
};

/// Hidden files, Spark's markers and Excel's locks lie beside tables.
bool is_hidden(const std::filesystem::path& path);

/// Whether a folder that is read as a table would take this file in.
bool is_table_file(const std::filesystem::path& path);

/// A folder stands for its Parquet parts if it is named like one or has no other tables, and otherwise for those, in
/// order of name. Its other files are named in `skipped`.
std::vector<Source> list_sources(std::span<const std::filesystem::path> paths, std::vector<Guess>& skipped);

}  // namespace manyfit
