#include "lib/io/cells/text.hpp"

#include <array>
#include <cstdint>
#include <cstring>

#include <fmt/format.h>

namespace manyfit {
namespace {

uint8_t byte_of(char c) { return static_cast<uint8_t>(c); }
bool is_continuation(char c) { return (byte_of(c) & 0xC0) == 0x80; }

/// The code point of the two-byte sequence at the start of `text`, or 0.
char16_t two_byte_code(std::string_view text) {
  if (text.size() < 2 || (byte_of(text[0]) & 0xE0) != 0xC0 || !is_continuation(text[1])) return 0;
  return static_cast<char16_t>(((byte_of(text[0]) & 0x1F) << 6) | (byte_of(text[1]) & 0x3F));
}

/// The length of the valid sequence at the start of `text`, or 0.
size_t sequence_length(std::string_view text) {
  const uint8_t lead = byte_of(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = 2 + static_cast<size_t>(lead >= 0xE0) + static_cast<size_t>(lead >= 0xF0);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  if (!std::ranges::all_of(text.substr(1, length - 1), is_continuation)) return 0;
  const uint8_t second = byte_of(text[1]);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool unassignable = (lead == 0xED && second >= 0xA0) || (lead == 0xF4 && second >= 0x90);
  return overlong || unassignable ? 0 : length;
}

/// Windows-1252 is Latin-1 but for these 32 bytes.
char16_t from_windows_1252(uint8_t byte) {
  constexpr std::u16string_view kFrom0x80 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kFrom0x80.size() == 32);
  return byte >= 0x80 && byte < 0xA0 ? kFrom0x80[byte - 0x80] : byte;
}

/// The one character for a letter with a combining accent, or 0.
char16_t with_accent(char letter, char16_t accent) {
  struct Row {
    char16_t accent;
    std::string_view letters;
    std::u16string_view composed;
  };
  static constexpr std::array<Row, 13> kRows{{
      {0x300, "AEIOUaeiou", u"ÀÈÌÒÙàèìòù"},
      {0x301, "ACEILNORSUYZaceilnorsuyz", u"ÁĆÉÍĹŃÓŔŚÚÝŹáćéíĺńóŕśúýź"},
      {0x302, "AEIOUaeiou", u"ÂÊÎÔÛâêîôû"},
      {0x303, "ANOano", u"ÃÑÕãñõ"},
      {0x304, "AEIOUaeiou", u"ĀĒĪŌŪāēīōū"},
      {0x306, "AGag", u"ĂĞăğ"},
      {0x307, "EIZez", u"ĖİŻėż"},
      {0x308, "AEIOUYaeiouy", u"ÄËÏÖÜŸäëïöüÿ"},
      {0x30A, "AUau", u"ÅŮåů"},
      {0x30B, "OUou", u"ŐŰőű"},
      {0x30C, "CDELNRSTZcdelnrstz", u"ČĎĚĽŇŘŠŤŽčďěľňřšťž"},
      {0x327, "CSTcst", u"ÇŞŢçşţ"},
      {0x328, "AEIUaeiu", u"ĄĘĮŲąęįų"},
  }};
  for (const Row& row : kRows) {
    if (row.accent != accent) continue;
    if (const size_t at = row.letters.find(letter); at != std::string_view::npos) return row.composed[at];
  }
  return 0;
}

/// Covers the capitals of Latin-1, Greek and Russian, which all lie 32 below their small letters.
char16_t small_letter(char16_t code) {
  const bool capital = (code >= u'À' && code <= u'Þ' && code != u'×') || (code >= u'Α' && code <= u'Ω') ||
                       (code >= u'А' && code <= u'Я');
  return capital ? static_cast<char16_t>(code + 32) : code;
}

}  // namespace

void append_utf8(std::string& text, char32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) code = U'\uFFFD';
  const int continuations =
      static_cast<int>(code >= 0x80) + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  constexpr std::array<char32_t, 4> kLeads{0x00, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[continuations] | (code >> (6 * continuations)));
  for (int i = continuations - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

std::string_view trim(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\0' || is_line_end(c); };
  for (size_t before = 0; before != text.size();) {
    while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
    before = text.size();
    if (text.empty() || (byte_of(text.front()) < 0x80 && byte_of(text.back()) < 0x80)) break;
    for (const std::string_view blank : {"\u00A0", "\u202F", "\u200B", "\uFEFF"}) {
      take_prefix(text, blank);
      take_suffix(text, blank);
    }
  }
  return text;
}

std::string compose_accents(std::string_view text) {
  constexpr char kLeadOfAccents = '\xCC';
  if (text.find(kLeadOfAccents) == std::string_view::npos) return std::string(text);
  std::string composed;
  for (size_t i = 0; i < text.size(); ++i) {
    if (const char16_t both = with_accent(text[i], two_byte_code(text.substr(i + 1)))) {
      append_utf8(composed, both);
      i += 2;
    } else {
      composed += text[i];
    }
  }
  return composed;
}

std::string narrow_forms(std::string_view text) {
  std::string narrow;
  while (!text.empty()) {
    const bool full_width = text.size() >= 3 && text.substr(0, 3) >= "！" && text.substr(0, 3) <= "～";
    if (full_width) {
      narrow += static_cast<char>(' ' + ((text[1] & 1) << 6) + (text[2] & 0x3F));  // U+FF01 is '!', and so on
      text.remove_prefix(3);
    } else if (take_prefix(text, "\u00A0")) {
      narrow += ' ';
    } else {
      narrow += text[0];
      text.remove_prefix(1);
    }
  }
  return narrow;
}

std::string fold(std::string_view text) {
  const std::string plain = compose_accents(narrow_forms(trim(text)));
  std::string folded;
  for (size_t i = 0; i < plain.size(); ++i) {
    if (const char16_t code = two_byte_code(std::string_view(plain).substr(i))) {
      append_utf8(folded, small_letter(code));
      ++i;
    } else if (plain[i] != ' ' && plain[i] != '\t' && !is_line_end(plain[i])) {
      folded += to_lower(plain[i]);
    } else if (!folded.ends_with(' ')) {
      folded += ' ';
    }
  }
  return folded;
}

std::string fold_name(std::string_view name) {
  std::string words(trim(name));
  if (words.size() > 1 && words[0] == '#') words[0] = ' ';
  // Not at the ends, where they are signs: x- is not x.
  for (size_t i = 1; i + 1 < words.size(); ++i) {
    if (words[i] == '_' || words[i] == '.' || words[i] == '-') words[i] = ' ';
  }
  return fold(words);
}

size_t valid_utf8_length(std::string_view text) {
  constexpr uint64_t kHighBits = 0x8080808080808080;
  uint8_t all_bits = 0;
  for (const char c : text) all_bits |= byte_of(c);
  if (all_bits < 0x80) return text.size();

  size_t at = 0;
  while (at < text.size()) {
    if (std::array<uint64_t, 4> words{}; text.size() - at >= sizeof words) {
      std::memcpy(words.data(), text.data() + at, sizeof words);
      if (((words[0] | words[1] | words[2] | words[3]) & kHighBits) == 0) {
        at += sizeof words;
        continue;
      }
    }
    const size_t length = sequence_length(text.substr(at));
    if (length == 0) break;
    at += length;
  }
  return at;
}

bool repair_as_windows_1252(std::string& text) {
  if (valid_utf8_length(text) == text.size()) return false;
  std::string repaired;
  repaired.reserve(text.size() + text.size() / 8);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, std::ranges::find_if(rest, is_line_end) - rest.begin() + 1);
    if (valid_utf8_length(line) == line.size()) {
      repaired += line;
    } else {
      for (const char c : line) append_utf8(repaired, from_windows_1252(byte_of(c)));
    }
    rest.remove_prefix(line.size());
  }
  text = std::move(repaired);
  return true;
}

size_t count_line_ends(std::string_view text) {
  size_t count = 0;
  for (size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) ++count;
  for (size_t at = text.find('\r'); at != std::string_view::npos; at = text.find('\r', at + 1)) {
    count += static_cast<size_t>(!text.substr(at).starts_with("\r\n"));
  }
  return count;
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string shown = "'";
  while (!text.empty() && shown.size() <= kLongest) {
    const size_t length = sequence_length(text);
    const char16_t code = length == 2 ? two_byte_code(text) : byte_of(text[0]);
    if (length == 0 || code < 0x20 || (code >= 0x7F && code < 0xA0)) {
      shown += code == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<unsigned>(code));
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown + (text.empty() ? "'" : "...'");
}

std::string list_excerpts(std::span<const std::string> texts, size_t most) {
  std::string list;
  for (size_t i = 0; i < std::min(texts.size(), most); ++i) {
    if (i > 0) list += i + 1 == texts.size() ? " and " : ", ";
    list += excerpt(texts[i]);
  }
  return texts.size() > most ? fmt::format("{} and {} more", list, texts.size() - most) : list;
}

std::string capitalised(std::string text) {
  if (!text.empty() && is_letter(text[0])) text[0] = static_cast<char>(to_lower(text[0]) - 'a' + 'A');
  return text;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace manyfit
