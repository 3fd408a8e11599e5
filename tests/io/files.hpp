// Files for the readers' tests to read.
#pragma once

#include <cmath>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <manyfit/error.hpp>
#include <manyfit/table.hpp>

namespace manyfit::test {

using Strings = std::vector<std::string>;
using Numbers = std::vector<double>;

/// A new folder, which is removed afterwards.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::string& name, std::string_view content) const;
  Strings list() const;

 private:
  std::filesystem::path path_;
};

std::string content_of(const std::filesystem::path& path);

/// Reads `content` as the file t.csv.
Table read_text(std::string_view content, const ReadOptions& options = {});

/// Every name, type and cell: "a:number=1|2; b:category=x|".
std::string dump(const Table& table);
/// The notable guesses, a line each.
std::string guesses_of(const Table& table);

std::string repeat(std::string_view text, size_t times);
/// 60 lines of a pattern, in which {i} counts them, {a}, {b} and {c} are whole numbers from 1 to 101, {x} is one of two
/// labels and {z} one of three.
std::string rows_like(const std::string& pattern);
std::string gzip(std::string_view content);
std::string utf16(std::u16string_view text, bool big_endian);

std::string npy(std::string_view type, std::string_view shape, std::string_view items, bool fortran_order = false);
std::string zip(const std::vector<std::pair<std::string, std::string>>& members, bool compressed);

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace manyfit::test
