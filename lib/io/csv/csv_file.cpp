#include "lib/io/csv/csv_file.hpp"

#include <algorithm>
#include <utility>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/layout/joins.hpp"
#include "lib/io/foreign_formats.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

constexpr std::string_view kByteOrderMark = "\uFEFF";

/// The length of the whole lines. A CR at the very end may be half of a CRLF.
size_t end_of_lines(std::string_view text) {
  take_suffix(text, "\r");
  return static_cast<size_t>(std::find_if(text.rbegin(), text.rend(), is_line_end).base() - text.begin());
}

void take_line(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size() - 1));
  if (!take_prefix(text, "\r\n")) text.remove_prefix(1);
}

[[noreturn]] void refuse_long_line(size_t line, const std::string& file) {
  refuse("Line {} of {} is longer than {} bytes, which is the limit on a row.", line, file, kMaxRecordBytes);
}

/// Text in another encoding is all but never valid UTF-8 as well, unless it is plain ASCII.
bool shows_utf8(ByteStream& stream, std::string_view trained) {
  constexpr size_t kHeadBytes = size_t{1} << 20;
  std::string_view head = stream.peek(kHeadBytes);
  if (head.size() == kHeadBytes) head = head.substr(0, end_of_lines(head));
  return valid_utf8_length(head) == head.size() && (!is_ascii(head) || is_one_of(trained.substr(0, 3), {"utf", "ucs"}));
}

}  // namespace

CsvFile::CsvFile(Stream stream, const ReadOptions& options, const std::string& trained_encoding, const Schema* schema)
    : stream_(std::move(stream)) {
  const std::string wide = wide_encoding(*stream_);
  const bool marked = stream_->peek(kByteOrderMark.size()) == kByteOrderMark;
  const bool inherits = options.encoding.empty() && wide.empty() && !marked && !trained_encoding.empty();
  const bool departs = inherits && shows_utf8(*stream_, trained_encoding);
  std::string encoding = inherits ? trained_encoding : options.encoding;
  if (departs || (marked && !encoding.empty())) encoding = "utf-8";
  if (encoding.empty() || (is_one_of(encoding, {"utf-16", "utf16"}) && !wide.empty())) encoding = wide;
  if (is_one_of(encoding, {"latin-1", "latin1", "iso-8859-1", "ansi"})) encoding = "windows-1252";
  strict_utf8_ = is_one_of(encoding, {"utf-8", "utf8", "utf-8-sig"});
  if (!encoding.empty() && !strict_utf8_) stream_ = transcode(std::move(stream_), encoding);
  if (stream_->peek(kByteOrderMark.size()) == kByteOrderMark) stream_->skip(kByteOrderMark.size());
  if (options.delimiter.empty()) refuse_if_binary(*stream_);

  skip_to(std::min(options.skip_rows.value_or(0), SIZE_MAX - 1) + 1);
  Piece sample{take_sample(options.header_rows.value_or(0)), line_};
  std::string garbled = decode(sample);
  sample_ = std::move(sample.text);
  refuse_arff(sample_, stream_->name());
  if (options.delimiter.empty()) refuse_libsvm(sample_, stream_->name());
  layout_ = find_layout(sample_, stream_->name(), options, schema);
  layout_.garbled = std::move(garbled);
  if (layout_.garbled.empty() && options.encoding.empty()) {
    layout_.guesses.insert(layout_.guesses.begin(),
                           {"", "the text is " + (wide.empty() ? "UTF-8" : wide), "--encoding", !wide.empty()});
  }
  if (departs && !equal_ignoring_case(trained_encoding.substr(0, 3), "utf"))
    layout_.doubts.push_back({"", "the text is UTF-8, and training's was " + excerpt(trained_encoding), "--encoding"});
  skip_to(layout_.data_line);
}

std::string CsvFile::decode(Piece& piece) const {
  const std::string_view text = piece.text;
  const size_t valid = valid_utf8_length(text);
  if (valid == text.size()) return "";
  if (strict_utf8_) {
    refuse("Line {} of {} is not UTF-8 text. Name the right encoding, such as ⟦encoding=windows-1252⟧.",
           piece.first_line + count_line_ends(text.substr(0, valid)), stream_->name());
  }
  constexpr std::string_view kBounds = ",;\t\"\r\n";
  const size_t start = std::max(text.find_last_of(kBounds, valid) + 1, valid - std::min<size_t>(valid, 20));
  std::string cell(text.substr(start, text.find_first_of(kBounds, valid) - start));
  repair_as_windows_1252(cell);
  repair_as_windows_1252(piece.text);
  return excerpt(cell);
}

std::string CsvFile::take_sample(size_t header_rows) {
  constexpr size_t kEnoughLines = 1000;
  constexpr size_t kEnoughBytes = size_t{1} << 20;
  constexpr size_t kFewestLines = 8;
  for (size_t size = size_t{1} << 16;; size *= 2) {
    const std::string_view text = stream_->peek(size);
    if (text.size() < size) return std::string(text);
    const size_t lines = count_line_ends(text);
    const size_t end = end_of_lines(text);
    if (size - end > kMaxRecordBytes) refuse_long_line(line_ + lines, stream_->name());
    if (lines >= kEnoughLines || (size >= kEnoughBytes && lines >= kFewestLines + header_rows) ||
        size > 2 * kMaxRecordBytes) {
      return std::string(text.substr(0, end));
    }
  }
}

void CsvFile::skip_to(size_t line) {
  for (size_t size = size_t{1} << 16; line_ < line;) {
    const std::string_view text = stream_->peek(size);
    std::string_view rest = text.size() < size ? text : text.substr(0, end_of_lines(text));
    for (; line_ < line && !rest.empty(); ++line_) take_line(rest);
    const bool ended = text.size() < size;
    if (rest.data() == text.data()) size *= 2;
    if (size > 4 * kMaxRecordBytes) refuse_long_line(line_, stream_->name());
    stream_->skip(static_cast<size_t>(rest.data() - text.data()));
    if (ended) return;
  }
}

size_t CsvFile::end_of_records(std::string_view text) const {
  text = text.substr(0, end_of_lines(text));
  if (text.find('"') == std::string_view::npos) return text.size();
  Record record;
  for (RecordReader reader(text, layout_.dialect); reader.next(record);) {
    if (record.ran_out) return static_cast<size_t>(record.text.data() - text.data());
  }
  return text.size();
}

/// Lengthens a piece that would end just above a repeat of the header, without which its titles would not be known.
void CsvFile::keep_titles_with_header(std::string& text, std::string_view tail) {
  const std::string ahead = carried_ + std::string(tail.substr(0, tail.size() - 1));  // the last piece is never empty
  std::string decoded = ahead.substr(0, end_of_lines(ahead));
  repair_as_windows_1252(decoded);
  std::string_view rest = ahead;
  for (size_t lines = lines_through_header(decoded, layout_); lines > 0; --lines) take_line(rest);
  const size_t taken = ahead.size() - rest.size();
  text.append(ahead, 0, taken);
  stream_->skip(taken - std::min(taken, carried_.size()));
  carried_.erase(0, taken);
}

std::optional<Piece> CsvFile::next(std::string spare) {
  // A piece stays in a core's cache, yet has enough rows that its chunks cost little, however wide the table.
  constexpr size_t kBytesPerColumn = 1024;
  constexpr size_t kTailBytes = size_t{1} << 14;
  size_t wanted = std::clamp<size_t>(layout_.fields.size() * kBytesPerColumn, size_t{1} << 19, size_t{1} << 24);
  Piece piece{std::move(spare), line_};
  std::string& text = piece.text;
  size_t held = carried_.size();
  text.replace(0, held, std::exchange(carried_, {}));
  for (;; held = wanted = text.size()) {
    text.resize(held + wanted);
    text.resize(held + stream_->read(std::span(text).subspan(held)));
    // The last piece takes the whole tail, where totals and footnotes are.
    if (const std::string_view tail = stream_->peek(kTailBytes); tail.size() < kTailBytes) {
      text += tail;
      stream_->skip(tail.size());
      piece.last = true;
      break;
    }
    if (const size_t end = end_of_records(text); end > 0) {
      carried_ = text.substr(end);
      text.resize(end);
      keep_titles_with_header(text, stream_->peek(kTailBytes));
      break;
    }
    if (text.size() > kMaxRecordBytes && end_of_lines(text) == 0) refuse_long_line(line_, stream_->name());
    if (text.size() > kMaxRecordBytes) {
      refuse("A quote that opens on line {} of {} is not closed within {} bytes.", line_, stream_->name(),
             kMaxRecordBytes);
    }
  }
  piece.lines = count_line_ends(text);
  line_ += piece.lines;
  return text.empty() ? std::nullopt : std::optional(std::move(piece));
}

}  // namespace manyfit
