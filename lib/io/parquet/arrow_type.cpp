#include "lib/io/parquet/arrow_type.hpp"

#include <cmath>
#include <cstring>

#include <fmt/format.h>

#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/missing.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/parquet/values.hpp"

namespace manyfit {
namespace {

/// From 1 to 8 bytes, each signed and then unsigned.
constexpr std::string_view kIntegerFormats = "cCsSiIlL";
/// From 2 to 8 bytes.
constexpr std::string_view kRealFormats = "efg";
/// From seconds to nanoseconds.
constexpr std::string_view kTimeUnits = "smun";

template <class T>
T item_at(const void* buffer, int64_t at) {
  T item;
  std::memcpy(&item, static_cast<const char*>(buffer) + at * sizeof item, sizeof item);
  return item;
}

bool bit_at(const void* bits, int64_t at) { return (item_at<uint8_t>(bits, at / 8) >> (at % 8) & 1) != 0; }

bool is_null(const ArrowArray& array, int64_t at) {
  return array.null_count != 0 && array.buffers[0] != nullptr && !bit_at(array.buffers[0], at);
}

/// An unsigned one of 8 bytes keeps its bits.
int64_t integer_at(const void* buffer, int64_t at, int bytes, bool is_signed = true) {
  switch (bytes) {
    case 1: return is_signed ? int64_t{item_at<int8_t>(buffer, at)} : item_at<uint8_t>(buffer, at);
    case 2: return is_signed ? int64_t{item_at<int16_t>(buffer, at)} : item_at<uint16_t>(buffer, at);
    case 4: return is_signed ? int64_t{item_at<int32_t>(buffer, at)} : item_at<uint32_t>(buffer, at);
    default: return item_at<int64_t>(buffer, at);
  }
}

std::string_view bytes_at(const ArrowArray& array, int64_t at, int bytes) {
  return {static_cast<const char*>(array.buffers[1]) + at * bytes, static_cast<size_t>(bytes)};
}

/// A short string lies in its view, and a long one in a buffer that the view names.
std::string_view viewed_at(const ArrowArray& array, int64_t at) {
  constexpr size_t kLongestInline = 12;
  const char* view = bytes_at(array, at, 16).data();
  const size_t length = item_at<uint32_t>(view, 0);
  if (length <= kLongestInline) return {view + 4, length};
  return {static_cast<const char*>(array.buffers[2 + item_at<int32_t>(view, 2)]) + item_at<int32_t>(view, 3), length};
}

std::string describe_unreadable(std::string_view format) {
  if (format == "+s") return "nested records";
  if (format == "+m") return "nested maps";
  if (format.starts_with('+')) return "nested lists";
  if (is_one_of(format, {"z", "vz"}) || format.starts_with("w:")) return "binary data";
  return "values of Arrow's type " + excerpt(format);
}

}  // namespace

ArrowType::ArrowType(const ArrowSchema& schema) {
  if (schema.dictionary != nullptr) index_format_ = schema.format[0];
  const std::string_view format = schema.dictionary != nullptr ? schema.dictionary->format : schema.format;
  parse_format(format);
  if (form_ == Form::other) description_ = describe_unreadable(format);

  // What an extension stores means something else, as the months since 1970 of a pandas.period do.
  const std::string_view extension = metadata_of(schema, "ARROW:extension:name");
  if (extension == "arrow.uuid" && format == "w:16") {
    form_ = Form::uuid;
  } else if (!extension.empty() && form_ != Form::string && form_ != Form::view) {
    form_ = Form::other;
    description_ = "values of the type " + excerpt(extension);
  }
}

void ArrowType::parse_format(std::string_view format) {
  if (format == "n") form_ = Form::null;
  if (format == "b") form_ = Form::boolean;
  if (format == "vu") form_ = Form::view;
  if (format == "u" || format == "U") {
    form_ = Form::string;
    bytes_ = format == "u" ? 4 : 8;
  } else if (const size_t integer = kIntegerFormats.find(format); integer != std::string_view::npos) {
    form_ = Form::integer;
    bytes_ = 1 << (integer / 2);
    is_signed_ = integer % 2 == 0;
  } else if (const size_t real = kRealFormats.find(format); real != std::string_view::npos) {
    form_ = Form::real;
    bytes_ = 2 << real;
  } else if (take_prefix(format, "d:")) {  // precision,scale[,bits]
    form_ = Form::decimal;
    const size_t scale = format.find(',') + 1;
    const size_t bits = format.find(',', scale) + 1;
    digits_ = std::stoi(std::string(format.substr(scale)));
    bytes_ = bits == 0 ? 16 : std::stoi(std::string(format.substr(bits))) / 8;
  } else if (format.size() >= 3 && format[0] == 't') {
    parse_temporal(format);
  }
}

void ArrowType::parse_temporal(std::string_view format) {
  const size_t unit = kTimeUnits.find(format[2]);
  if (format == "tdD") {
    form_ = Form::date;
    bytes_ = 4;
  }
  if (unit == std::string_view::npos) return;
  digits_ = 3 * static_cast<int>(unit);
  bytes_ = format[1] == 't' && digits_ <= 3 ? 4 : 8;
  has_zone_ = format.size() > std::strlen("tsu:");
  if (format[1] == 't') form_ = Form::time;
  if (format[1] == 's' || format[1] == 'd') form_ = Form::timestamp;
  if (format[1] == 'D') form_ = Form::duration;
}

CellKind ArrowType::kind() const {
  switch (form_) {
    case Form::null: return CellKind::nothing;
    case Form::integer:
    case Form::real:
    case Form::decimal: return CellKind::numbers;
    case Form::date:
    case Form::time:
    case Form::timestamp: return CellKind::dates;
    case Form::other: return CellKind::unreadable;
    default: return CellKind::text;
  }
}

int64_t ArrowType::locate(const ArrowArray*& array, size_t row) const {
  int64_t at = array->offset + static_cast<int64_t>(row);
  if (form_ == Form::null || is_null(*array, at)) return -1;
  if (index_format_ == 0) return at;
  const size_t integer = kIntegerFormats.find(index_format_);
  at = integer_at(array->buffers[1], at, 1 << (integer / 2), integer % 2 == 0);
  array = array->dictionary;
  return is_null(*array, array->offset + at) ? -1 : array->offset + at;
}

double ArrowType::number_at(const ArrowArray& array, int64_t at) const {
  const void* values = array.buffers[1];
  if (form_ == Form::real) {
    if (bytes_ == 2) return widen_half(item_at<uint16_t>(values, at));
    return bytes_ == 4 ? widen_as_printed(item_at<float>(values, at)) : item_at<double>(values, at);
  }
  if (form_ == Form::decimal) return decimal_value(bytes_at(array, at, bytes_), digits_);
  const int64_t count = integer_at(values, at, bytes_, is_signed_);
  if (form_ == Form::date) return static_cast<double>(count) * kSecondsPerDay;
  if (form_ != Form::integer) return Ticks(count, digits_).seconds();
  return is_signed_ ? static_cast<double>(count) : static_cast<double>(static_cast<uint64_t>(count));
}

void ArrowType::read_numbers(const ArrowArray& array, std::span<double> values) const {
  if (form_ == Form::real && bytes_ == 8 && array.null_count == 0 && index_format_ == 0) {
    std::memcpy(values.data(), bytes_at(array, array.offset, bytes_).data(), values.size_bytes());
    return;
  }
  for (size_t row = 0; row < values.size(); ++row) {
    const ArrowArray* holder = &array;
    const int64_t at = locate(holder, row);
    values[row] = at < 0 ? kMissing : number_at(*holder, at);
  }
}

std::string ArrowType::spell_value(const ArrowArray& array, int64_t at) const {
  const auto count = [&] { return integer_at(array.buffers[1], at, bytes_, is_signed_); };
  switch (form_) {
    case Form::boolean: return bit_at(array.buffers[1], at) ? "true" : "false";
    case Form::integer: return is_signed_ ? fmt::to_string(count()) : fmt::to_string(static_cast<uint64_t>(count()));
    case Form::decimal: return spell_decimal(bytes_at(array, at, bytes_), digits_);
    case Form::date: return format_date(number_at(array, at));
    case Form::time: return Ticks(count(), digits_).as_time();
    case Form::timestamp: return Ticks(count(), digits_).as_timestamp(has_zone_);
    case Form::duration: return Ticks(count(), digits_).as_duration();
    case Form::uuid: return spell_uuid(bytes_at(array, at, 16));
    default: break;
  }
  const double value = number_at(array, at);
  return std::isnan(value) ? "" : fmt::format("{}", value);
}

std::string_view ArrowType::spell(const ArrowArray& array, size_t row, std::string& scratch) const {
  const ArrowArray* holder = &array;
  const int64_t at = locate(holder, row);
  if (at < 0) return {};
  if (form_ == Form::view) return viewed_at(*holder, at);
  if (form_ != Form::string) return scratch = spell_value(*holder, at);
  const int64_t start = integer_at(holder->buffers[1], at, bytes_);
  return {static_cast<const char*>(holder->buffers[2]) + start,
          static_cast<size_t>(integer_at(holder->buffers[1], at + 1, bytes_) - start)};
}

}  // namespace manyfit
