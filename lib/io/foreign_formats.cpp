#include "lib/io/foreign_formats.hpp"

#include <array>
#include <filesystem>
#include <set>

#include <manyfit/detail/command_line.hpp>

#include "lib/core/fail.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/layout/sample.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

using std::operator""sv;

/// `{0}` stands for the file. The result is named after it, so that no other table is overwritten.
constexpr std::string_view kWithPython =
    R"x(Convert it to CSV: python3 -c "import sys, pandas; f = sys.argv[1]; {1}.to_csv(f + '.csv', index=False)" {0})x";
constexpr std::string_view kDecompress = "Decompress it: {1} -dc < {0} > {0}.csv";
constexpr std::string_view kSaveAsCsv = "Save the table as CSV.";

struct ForeignFormat {
  std::string_view magic;
  std::string_view what;
  std::string_view way_out;
  std::string_view code{};  ///< For `{1}` in the way out.
};

constexpr std::array<ForeignFormat, 14> kForeignFormats{{
    {"ARROW1\0"sv, "an Arrow or Feather file", kWithPython, "pandas.read_feather(f)"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook", "In Excel, choose Save As and then CSV UTF-8."},
    {"\x28\xB5\x2F\xFD", "compressed with Zstandard", kDecompress, "zstd"},
    {"BZh91AY", "compressed with bzip2", kDecompress, "bzip2"},
    {"\xFD\x37zXZ", "compressed with xz", kDecompress, "xz"},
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

/// A command comes last, with no full stop that would be copied along.
[[noreturn]] void refuse_format(const std::string& file, std::string_view what, std::string_view way_out,
                                std::string_view code) {
  std::error_code absent;
  const bool named = std::filesystem::is_regular_file(file, absent) || code.empty();
  refuse("{} is {}, which manyfit does not read. {}{}", file, what, named ? "" : "Save it as FILE. ",
         fmt::format(fmt::runtime(way_out), named ? detail::quoted_for_shell(file) : "FILE", code));
}

bool starts_as(std::string_view head, std::string_view magic) {
  if (magic.starts_with('<')) return equal_ignoring_case(trim(head).substr(0, magic.size()), magic);
  return head.starts_with(magic);
}

bool starts_as_json(std::string_view head) {
  const size_t brace = head.find_first_not_of("[ \t\r\n");
  return brace != std::string_view::npos && head[brace] == '{' && trim(head.substr(brace + 1)).starts_with('"');
}

/// Python that opens the file as `t`, and then runs `code`. Old files have remarks that are not UTF-8.
std::string with_text(const std::string& file, std::string_view code) {
  const bool gzipped = file.ends_with(".gz");
  return fmt::format("{}(f, 'rt', encoding='utf-8-sig', errors='backslashreplace'); {}",
                     gzipped ? "import gzip; t = gzip.open" : "t = open", code);
}

/// pandas' own reader would leave nested records in one cell, and make numbers of codes such as "02134".
[[noreturn]] void refuse_json(std::string_view text, const std::string& file) {
  const auto read = [&](std::string_view code) { return with_text(file, fmt::format("import json; {}", code)); };
  if (text.starts_with('[')) refuse_format(file, "JSON", kWithPython, read("pandas.json_normalize(json.load(t))"));
  const std::string_view line = trim(text.substr(0, text.find('\n')));
  const bool lone_record = line.find_first_of("[{", 1) == std::string_view::npos;
  if (line.ends_with('}') && (lone_record || line.size() < text.size()))
    refuse_format(file, "JSON Lines", kWithPython,
                  read("pandas.json_normalize([json.loads(r) for r in t if r.strip()])"));
  if (trim(text.substr(1)).starts_with(R"("columns")"))
    refuse_format(file, "JSON", kWithPython,
                  read("d = json.load(t); pandas.DataFrame(d['data'], columns=d['columns'])"));
  // Either a list of records among other entries, or an entry for each column.
  refuse_format(file, "JSON", kWithPython,
                read("d = json.load(t); "
                     "r = [v for v in d.values() if type(v) is list and v and type(v[0]) is dict]; "
                     "(pandas.json_normalize(max(r, key=len)) if r else pandas.DataFrame(d))"));
}

/// The indices of a line such as "+1 1:0.5 7:2", if it is one. `clock` stays true while all could be times of day.
std::optional<std::vector<double>> libsvm_indices(const SampleRow& row, bool& clock) {
  std::vector<double> indices;
  if (!parse_plain_number(row.cells[0], '.')) return std::nullopt;
  for (const std::string_view cell : std::span(row.cells).subspan(1)) {
    if (cell.starts_with('#')) break;
    if (cell.starts_with("qid:")) continue;
    const std::string_view key = cell.substr(0, cell.find(':'));
    const std::string_view value = cell.substr(std::min(key.size() + 1, cell.size()));
    const std::optional<double> index = parse_plain_number(key, '.');
    if (!index || !parse_plain_number(value, '.') || has_leading_zero(key) || has_leading_zero(value) ||
        (!indices.empty() && *index <= indices.back())) {
      return std::nullopt;
    }
    indices.push_back(*index);
    clock = clock && value.size() >= 2 && value < "60" && is_digit(value[0]) && is_digit(value[1]);
  }
  return indices;
}

}  // namespace

void refuse_foreign_format(ByteStream& stream) {
  const std::string_view head = stream.peek(512);
  for (const auto& [magic, what, way_out, code] : kForeignFormats) {
    if (starts_as(head, magic)) refuse_format(stream.name(), what, way_out, code);
  }
  constexpr size_t kTarMagicAt = 257;
  if (head.find("\0ustar"sv) == kTarMagicAt - 1)
    refuse_format(stream.name(), "a tar archive", "Unpack it, and name the table inside.", "");
  if (head.size() > 10 && head.substr(4).starts_with("\0\0\0\0{\""sv))
    refuse("{} is a model, where a table belongs.", stream.name());
  if (starts_as_json(trim(head))) refuse_json(trim(stream.peek(kMaxCellBytes)), stream.name());
}

void refuse_if_binary(ByteStream& stream) {
  // Text has few control characters. NULs may pad its cells, but do not stand before the first of them.
  const std::string_view head = stream.peek(4096);
  const auto is_stray = [](char c) { return c > 0 && c < ' ' && c != '\t' && c != '\x1B' && !is_line_end(c); };
  if (head.starts_with('\0') || 20 * static_cast<size_t>(std::ranges::count_if(head, is_stray)) > head.size() + 20) {
    refuse("{} holds binary data, not a table. manyfit reads CSV and other delimited text, Parquet, .npy and .npz.",
           stream.name());
  }
}

void refuse_arff(std::string_view sample, const std::string& file) {
  constexpr std::string_view kStart = "@relation";
  sample = trim(sample);
  while (sample.starts_with('%')) sample = trim(sample.substr(std::min(sample.find_first_of("\r\n"), sample.size())));
  if (!equal_ignoring_case(sample.substr(0, kStart.size()), kStart) || sample.find_first_of(" \t") != kStart.size())
    return;
  // SciPy's reader would be the public one, but it takes neither strings, sparse rows nor letters beyond ASCII.
  refuse_format(file, "ARFF", kWithPython,
                with_text(file,
                          "from sklearn.externals import _arff; d = _arff.load(t); "
                          "pandas.DataFrame(d['data'], columns=[a[0] for a in d['attributes']])"));
}

void refuse_libsvm(std::string_view sample, const std::string& file) {
  std::set<std::vector<double>> patterns;
  bool clock = true;
  for (const SampleRow& row : sample_rows(sample, {Dialect::kBlanks}, 1, {100, 2})) {
    if (row.cells[0].starts_with('#')) continue;
    const std::optional<std::vector<double>> indices = libsvm_indices(row, clock);
    if (!indices) return;
    patterns.insert(*indices);
  }
  if (patterns.empty() || patterns.rbegin()->empty()) return;
  // Columns of times are as many in each row, and their hours vary.
  const auto as_wide = [&](const std::vector<double>& indices) { return indices.size() == patterns.begin()->size(); };
  if (clock && std::ranges::all_of(patterns, as_wide) && (patterns.size() > 1 || patterns.begin()->front() > 1)) return;
  refuse_format(file, "in the libsvm format", kWithPython,
                "from sklearn.datasets import load_svmlight_file; X, y = load_svmlight_file(f); "
                "pandas.DataFrame(X.toarray()).rename(columns=lambda i: f'c{i + 1}').assign(y=y)");
}

}  // namespace manyfit
