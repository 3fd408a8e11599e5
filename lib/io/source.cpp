#include "lib/io/source.hpp"

#include <algorithm>
#include <iterator>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/foreign_formats.hpp"
#include "lib/io/parquet/parts.hpp"

namespace manyfit {
namespace {

namespace fs = std::filesystem;

bool is_gzip(ByteStream& stream) { return stream.peek(2) == "\x1F\x8B"; }

/// A header may start with a column called PAR1 too, but not go on with a control character.
bool starts_as_parquet(std::string_view head) {
  if (!take_prefix(head, "PAR1")) return false;
  return head.empty() || (is_control(head[0]) && head[0] != '\t' && !is_line_end(head[0]));
}

Format format_of(ByteStream& stream) {
  const std::string_view head = stream.peek(8);
  if (head.starts_with("\x93NUMPY")) return Format::npy;
  if (head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06")) return Format::npz;
  if (starts_as_parquet(head)) return Format::parquet;
  refuse_foreign_format(stream);
  return Format::text;
}

/// Text and arrays.
std::vector<Source> list_tables(const fs::path& folder, std::vector<std::string>& others) {
  std::error_code error;
  std::vector<fs::path> tables;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (std::error_code ignored; is_table_file(entry.path()) && !entry.is_directory(ignored)) {
      tables.push_back(entry.path());
    } else if (!is_hidden(entry.path())) {
      repair_as_windows_1252(others.emplace_back(entry.path().filename().string()));
    }
  }
  if (error) refuse("Cannot open {}: {}.", folder.string(), error.message());
  std::ranges::sort(tables);
  return {tables.begin(), tables.end()};
}

std::vector<Source> list_folder(const fs::path& folder, std::vector<Guess>& skipped) {
  std::vector<std::string> others;
  std::vector<Source> sources = list_tables(folder, others);
  const bool of_parts = sources.empty() || is_part((folder / "").parent_path());
  if (of_parts) {
    others.clear();
    sources = list_parts(folder, others);
  }
  if (sources.empty()) {
    refuse("The folder {} holds no .csv, .tsv, .data, .parquet or .npy files. Name the files themselves.",
           folder.string());
  }
  std::ranges::sort(others);
  const bool mixed = std::ranges::any_of(others, of_parts ? is_table_file : is_part);
  if (!others.empty()) {
    skipped.push_back({"",
                       fmt::format("skipped {} in the folder, as {}", list_excerpts(others),
                                   mixed ? "Parquet is not joined to other formats" : "not named like tables"),
                       ""});
  }
  return sources;
}

}  // namespace

Source::Source(const fs::path& path, std::vector<Partition> partitions)
    : path_(path), partitions_(std::move(partitions)) {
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
  source.partitions = partitions_;
  source.file = kept_ ? kept_ : std::make_shared<const InputFile>(path_);
  source.stream = stream_file(source.file);
  const bool gzipped = is_gzip(*source.stream);
  if (gzipped) source.stream = decompress(std::move(source.stream), Compression::gzip);
  if (gzipped || !source.file->seekable()) source.file.reset();
  source.format = format_of(*source.stream);
  if (source.format == Format::text && is_part(path_) && source.stream->peek(1).empty())
    refuse("{} is empty: it has not even a Parquet file's footer. Write it again, or remove it.", path_.string());
  return source;
}

bool is_hidden(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name.starts_with('_') || name.starts_with("~$");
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
    if (std::error_code error; path == "-" || !is_directory(path, error)) {
      sources.emplace_back(path);
    } else {
      std::ranges::move(list_folder(path, skipped), std::back_inserter(sources));
    }
  }
  return sources;
}

}  // namespace manyfit
