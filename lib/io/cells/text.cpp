#include "lib/io/cells/text.hpp"

#include <cstdint>
#include <cstdlib>
#include <memory>

#include <fmt/format.h>
#include <utf8proc.h>

namespace manyfit {
namespace {

uint8_t byte_of(char c) { return static_cast<uint8_t>(c); }
const uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

/// Windows-1252 is Latin-1 but for these 32 bytes.
char16_t from_windows_1252(uint8_t byte) {
  constexpr std::u16string_view kFrom0x80 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  static_assert(kFrom0x80.size() == 32);
  return byte >= 0x80 && byte < 0xA0 ? kFrom0x80[byte - 0x80] : byte;
}

/// Only where one letter folds to one, because Maße and Masse are different words.
int32_t fold_case(int32_t code, void* /*unused*/) {
  int32_t folded = 0;
  return utf8proc_decompose_char(code, &folded, 1, UTF8PROC_CASEFOLD, nullptr) == 1 ? folded : code;
}

// Stored models and checkpoints depend on which labels are one category, so these two sets of letters cannot grow.

constexpr std::u32string_view kComposedInLabels =
    U"ÀÈÌÒÙàèìòùÁĆÉÍĹŃÓŔŚÚÝŹáćéíĺńóŕśúýźÂÊÎÔÛâêîôûÃÑÕãñõĀĒĪŌŪāēīōūĂĞăğĖİŻėż"
    U"ÄËÏÖÜŸäëïöüÿÅŮåůŐŰőűČĎĚĽŇŘŠŤŽčďěľňřšťžÇŞŢçşţĄĘĮŲąęįų";

bool is_lowered_in_labels(char32_t code) {
  return code <= U'Þ' || (code >= U'Α' && code <= U'Ω') || (code >= U'А' && code <= U'Я');
}

}  // namespace

Character take_character(std::string_view& text) {
  int32_t code = 0;
  const ptrdiff_t length = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  const Character character = length > 0 ? Character{static_cast<char32_t>(code), text.substr(0, length), true}
                                         : Character{.bytes = text.substr(0, 1)};
  text.remove_prefix(character.bytes.size());
  return character;
}

bool is_ascii(std::string_view text) {
  uint8_t all_bits = 0;
  for (const char c : text) all_bits |= byte_of(c);  // with no early exit, this is vectorised
  return all_bits < 0x80;
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const auto value = static_cast<int32_t>(code);
  uint8_t bytes[4];
  text.append(bytes, bytes + utf8proc_encode_char(utf8proc_codepoint_valid(value) ? value : 0xFFFD, bytes));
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
  while (!text.empty()) {
    const Character next = take_character(text);
    int32_t pair[]{composed.empty() ? 0 : byte_of(composed.back()), static_cast<int32_t>(next.code)};
    if (pair[0] < 0x80 && utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE) == 1 &&
        kComposedInLabels.find(pair[0]) != std::u32string_view::npos) {
      composed.pop_back();
      append_utf8(composed, pair[0]);
    } else {
      composed += next.bytes;
    }
  }
  return composed;
}

std::string narrow_forms(std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  std::string narrow;
  while (!text.empty()) {
    const auto [code, bytes, valid] = take_character(text);
    if (code >= U'！' && code <= U'～') {
      narrow += static_cast<char>(code - U'！' + U'!');
    } else {
      narrow += code == U'\u00A0' ? " " : bytes;
    }
  }
  return narrow;
}

std::string fold_label(std::string_view label) {
  const std::string plain = compose_accents(narrow_forms(trim(label)));
  std::string folded;
  for (std::string_view rest = plain; !rest.empty();) {
    const auto [code, bytes, valid] = take_character(rest);
    if (code == ' ' || code == '\t' || is_line_end(bytes[0])) {
      if (!folded.ends_with(' ')) folded += ' ';
    } else if (is_lowered_in_labels(code)) {
      append_utf8(folded, utf8proc_tolower(static_cast<int32_t>(code)));
    } else {
      folded += bytes;
    }
  }
  return folded;
}

std::string fold(std::string_view text) {
  constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  std::string plain = fold_label(text);
  if (is_ascii(plain)) return plain;
  uint8_t* folded = nullptr;
  const ptrdiff_t length =
      utf8proc_map_custom(bytes_of(plain), std::ssize(plain), &folded, kCompose, fold_case, nullptr);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(folded, std::free);
  return length < 0 ? plain : std::string(folded, folded + length);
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
  constexpr size_t kRun = 32;
  if (is_ascii(text)) return text.size();
  for (size_t at = 0; at < text.size();) {
    const std::string_view run = text.substr(at, kRun);
    const size_t end = at + run.size();
    if (is_ascii(run)) at = end;
    for (int32_t code = 0; at < end;) {
      const std::string_view rest = text.substr(at);
      const ptrdiff_t length = byte_of(rest[0]) < 0x80 ? 1 : utf8proc_iterate(bytes_of(rest), std::ssize(rest), &code);
      if (length < 0) return at;
      at += length;
    }
  }
  return text.size();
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
    const auto [code, bytes, valid] = take_character(text);
    if (valid && !is_control(code)) {
      shown += bytes;
    } else {
      shown += code == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte_of(bytes.back()));
    }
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
