#include "tests/io/files.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>
#define ZLIB_CONST
#include <zlib.h>

namespace manyfit::test {
namespace {

std::string deflated(std::string_view content, int window_bits) {
  z_stream zlib{};
  deflateInit2(&zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&zlib, content.size()), '\0');
  zlib.next_in = reinterpret_cast<const Bytef*>(content.data());
  zlib.avail_in = static_cast<uInt>(content.size());
  zlib.next_out = reinterpret_cast<Bytef*>(packed.data());
  zlib.avail_out = static_cast<uInt>(packed.size());
  deflate(&zlib, Z_FINISH);
  packed.resize(zlib.total_out);
  deflateEnd(&zlib);
  return packed;
}

std::string little_endian(size_t value, size_t bytes) { return bytes_of<uint64_t>({value}).substr(0, bytes); }

}  // namespace

Folder::Folder() {
  std::string pattern = std::filesystem::temp_directory_path() / "manyfit-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("Cannot make a temporary folder.");
  path_ = pattern;
}

Folder::~Folder() { remove_all(path_); }

std::filesystem::path Folder::write(const std::string& name, std::string_view content) const {
  std::ofstream(path_ / name, std::ios::binary) << content;
  return path_ / name;
}

Strings Folder::list() const {
  Strings names;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string content_of(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

Table read_text(std::string_view content, const ReadOptions& options) {
  return read_table(Folder().write("t.csv", content), options);
}

std::string dump(const Table& table) {
  Strings columns;
  for (const ColumnSummary& column : table.summary()) {
    Strings cells = table.strings(column.name);
    if (column.type == ColumnType::number) {
      std::ranges::transform(table.numbers(column.name), cells.begin(),
                             [](double value) { return std::isnan(value) ? "" : fmt::format("{}", value); });
    }
    columns.push_back(fmt::format("{}:{}={}", column.name, to_string(column.type), fmt::join(cells, "|")));
  }
  return fmt::format("{}", fmt::join(columns, "; "));
}

std::string guesses_of(const Table& table) {
  std::string lines;
  for (const Guess& guess : table.guesses()) {
    if (guess.notable) lines += fmt::format("{}: {} {}\n", guess.column, guess.text, guess.flag);
  }
  return lines;
}

std::string repeat(std::string_view text, size_t times) {
  std::string all;
  all.reserve(text.size() * times);
  while (times-- > 0) all += text;
  return all;
}

std::string rows_like(const std::string& pattern) {
  const Strings answers{"Yes", "No"};
  const Strings towns{"Avon", "Bexley", "Crewe"};
  std::string text;
  for (size_t i = 0; i < 60; ++i) {
    text += fmt::format(fmt::runtime(pattern + "\n"), fmt::arg("i", i), fmt::arg("a", 1 + (i * 37 + 5) % 101),
                        fmt::arg("b", 1 + (i * 53 + 60) % 89), fmt::arg("c", 1 + (i * 29 + 11) % 97),
                        fmt::arg("x", answers[i / 2 % 2]), fmt::arg("z", towns[i % 3]));
  }
  return text;
}

std::string gzip(std::string_view content) { return deflated(content, MAX_WBITS + 16); }

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes = bytes_of<char16_t>({text.begin(), text.end()});
  for (size_t i = 0; big_endian && i < bytes.size(); i += 2) std::swap(bytes[i], bytes[i + 1]);
  return bytes;
}

std::string npy(std::string_view type, std::string_view shape, std::string_view items, bool fortran_order) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type,
                                         fortran_order ? "True" : "False", shape);
  return "\x93NUMPY" + little_endian(1, 2) + little_endian(header.size(), 2) + header + std::string(items);
}

std::string zip(const std::vector<std::pair<std::string, std::string>>& members, bool compressed) {
  std::string archive;
  std::string directory;
  for (const auto& [name, content] : members) {
    const std::string packed = compressed ? deflated(content, -MAX_WBITS) : content;
    const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
    const std::string fields = little_endian(20, 4) + little_endian(compressed ? 8 : 0, 6) + little_endian(crc, 4) +
                               little_endian(packed.size(), 4) + little_endian(content.size(), 4) +
                               little_endian(name.size(), 4);
    directory += fmt::format("PK\x01\x02{}{}{}{}{}", little_endian(20, 2), fields, std::string(10, '\0'),
                             little_endian(archive.size(), 4), name);
    archive += fmt::format("PK\x03\x04{}{}{}", fields, name, packed);
  }
  return archive + directory + "PK\x05\x06" + little_endian(0, 4) + repeat(little_endian(members.size(), 2), 2) +
         little_endian(directory.size(), 4) + little_endian(archive.size(), 6);
}

}  // namespace manyfit::test
