#include "lib/io/source.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/foreign_formats.hpp"

namespace manyfit {
namespace {

namespace fs = std::filesystem;

bool is_gzip(ByteStream& stream) { return stream.peek(2) == "\x1F\x8B"; }

Format format_of(ByteStream& stream) {
  const std::string_view head = stream.peek(8);
  if (head.starts_with("\x93NUMPY")) return Format::npy;
  if (head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06")) return Format::npz;
  refuse_foreign_format(stream);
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
