#include "lib/io/source.hpp"

#include <algorithm>
#include <array>

#include "lib/core/fail.hpp"
#include "lib/io/bytes/sniff.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

namespace fs = std::filesystem;
using std::operator""sv;

struct ForeignFormat {
  std::string_view magic;
  std::string_view what;
  std::string_view way_out;
};

constexpr std::string_view kDecompress = "Decompress it first, or pipe it in and give - as the file.";
constexpr std::string_view kSaveAsCsv = "Save the table as CSV.";
constexpr std::array<ForeignFormat, 15> kForeignFormats{{
    {"PAR1", "a Parquet file",
     "Convert it to CSV, in Python with pandas.read_parquet(FILE).to_csv('data.csv', index=False)."},
    {"ARROW1\0"sv, "an Arrow or Feather file",
     "Convert it to CSV, in Python with pandas.read_feather(FILE).to_csv('data.csv', index=False)."},
    {"\xD0\xCF\x11\xE0", "an Excel workbook", "In Excel, choose Save As and then CSV UTF-8."},
    {"\x28\xB5\x2F\xFD", "compressed with Zstandard", kDecompress},
    {"BZh91AY", "compressed with bzip2", kDecompress},
    {"\xFD\x37zXZ", "compressed with xz", kDecompress},
    {"\x89HDF", "an HDF5 file", "Save the table as CSV or .npy."},
    {"SQLite format 3", "an SQLite database", kSaveAsCsv},
    {"\x80\x04\x95", "a Python pickle", "Save the table as CSV or .npy."},
    {"\x80\x05\x95", "a Python pickle", "Save the table as CSV or .npy."},
    {"%PDF-", "a PDF document", kSaveAsCsv},
    {"<?xml", "an XML document", kSaveAsCsv},
    {"<!DOCTYPE html", "a web page", "Download the raw file instead."},
    {"<html", "a web page", "Download the raw file instead."},
    {"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."},
}};

bool starts_as(std::string_view head, std::string_view magic) {
  if (magic.starts_with('<')) return equal_ignoring_case(trim(head).substr(0, magic.size()), magic);
  // A header may start with a column called PAR1.
  const bool header = magic == "PAR1" && head.find_first_of(",;\t", magic.size()) == magic.size();
  return head.starts_with(magic) && !header;
}

bool starts_as_json(std::string_view head) {
  const size_t brace = head.find_first_not_of("[ \t\r\n");
  return brace != std::string_view::npos && head[brace] == '{' && trim(head.substr(brace + 1)).starts_with('"');
}

bool is_gzip(ByteStream& stream) { return stream.peek(2) == "\x1F\x8B"; }

Format format_of(ByteStream& stream) {
  const std::string_view head = stream.peek(512);
  if (head.starts_with("\x93NUMPY")) return Format::npy;
  if (head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06")) return Format::npz;
  for (const ForeignFormat& format : kForeignFormats) {
    if (starts_as(head, format.magic)) {
      refuse("{} is {}, which manyfit does not read. {}", stream.name(), format.what, format.way_out);
    }
  }
  constexpr size_t kTarMagicAt = 257;
  if (head.find("\0ustar"sv) == kTarMagicAt - 1)
    refuse("{} is a tar archive, which manyfit does not read. Unpack it, and name the table inside.", stream.name());
  if (head.size() > 10 && head.substr(4).starts_with("\0\0\0\0{\""sv)) {
    refuse("{} is a model, where a table belongs.", stream.name());
  }
  if (starts_as_json(head)) {
    refuse(
        "{} is JSON, which manyfit does not read. Convert it to CSV, in Python with "
        "pandas.read_json(FILE).to_csv('data.csv', index=False).",
        stream.name());
  }
  return Format::text;
}

/// Hidden files, Spark's markers and Excel's locks lie beside tables.
bool is_hidden(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name.starts_with('_') || name.starts_with("~$");
}

}  // namespace

Source::Source(const fs::path& path) : path_(path) {
  constexpr std::string_view kArchive = ".npz";
  const std::string text = path.string();
  const size_t colon = text.rfind(':');
  std::error_code ignored;
  if (colon != std::string::npos && std::string_view(text).substr(0, colon).ends_with(kArchive) &&
      !exists(path, ignored)) {
    path_ = text.substr(0, colon);
    member_ = text.substr(colon + 1);
  }
}

void Source::keep() {
  auto file = std::make_shared<const InputFile>(path_);
  if (file->seekable()) return;
  const Stream stream = stream_file(std::move(file));
  // What is no table may have no end either, so it is refused before it is copied.
  if (!is_gzip(*stream) && format_of(*stream) == Format::text && wide_encoding(*stream).empty())
    refuse_if_binary(*stream);
  kept_ = spool(*stream);
}

OpenSource Source::open() const {
  OpenSource source;
  source.member = member_;
  source.file = kept_ ? kept_ : std::make_shared<const InputFile>(path_);
  source.stream = stream_file(source.file);
  const bool gzipped = is_gzip(*source.stream);
  if (gzipped) source.stream = decompress(std::move(source.stream), Compression::gzip);
  if (gzipped || !source.file->seekable()) source.file.reset();
  source.format = format_of(*source.stream);
  return source;
}

bool is_table_file(const fs::path& path) {
  const fs::path plain = equal_ignoring_case(path.extension().string(), ".gz") ? path.stem() : path;
  return !is_hidden(path) &&
         is_one_of(plain.extension().string(), {".csv", ".tsv", ".psv", ".tab", ".data", ".dat", ".npy", ".npz"});
}

std::vector<Source> list_sources(std::span<const fs::path> paths, std::vector<Guess>& skipped) {
  if (paths.empty()) refuse("No table was given. Name a file or a folder, or - for standard input.");
  std::vector<Source> sources;
  for (const fs::path& path : paths) {
    std::error_code error;
    if (path == "-" || !is_directory(path, error)) {
      sources.emplace_back(path);
      continue;
    }
    std::vector<fs::path> tables;
    std::vector<std::string> others;
    for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
      if (std::error_code ignored; is_table_file(entry.path()) && !entry.is_directory(ignored)) {
        tables.push_back(entry.path());
      } else if (!is_hidden(entry.path())) {
        repair_as_windows_1252(others.emplace_back(entry.path().filename().string()));
      }
    }
    if (error) refuse("Cannot open {}: {}.", path.string(), error.message());
    if (tables.empty()) {
      refuse("The folder {} holds no .csv, .tsv, .data or .npy files. Name the files themselves.", path.string());
    }
    std::ranges::sort(tables);
    std::ranges::sort(others);
    if (!others.empty())
      skipped.push_back(
          {"", fmt::format("skipped {} in the folder, as not named like tables", list_excerpts(others)), ""});
    for (const fs::path& table : tables) sources.emplace_back(table);
  }
  return sources;
}

}  // namespace manyfit
