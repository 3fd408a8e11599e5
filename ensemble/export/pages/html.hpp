// Markup that users' text cannot get into: whatever is not already Html is escaped on its way in.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit::pages {

class Html {
 public:
  Html() = default;
  /// A literal, with an argument for each {}.
  template <size_t Length, class... Arguments>
  Html(const char (&markup)[Length], const Arguments&... arguments)  // NOLINT(google-explicit-constructor)
      : markup_(fill(markup, {safe(arguments)...})) {}

  const std::string& markup() const { return markup_; }
  bool empty() const { return markup_.empty(); }
  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

 private:
  static std::string fill(std::string_view markup, std::initializer_list<std::string> arguments);
  static std::string safe(std::string_view text);
  static std::string safe(const Html& html) { return html.markup_; }
  template <size_t Length>
  static std::string safe(const char (&text)[Length]) {
    return safe(std::string_view(text));
  }
  static std::string safe(std::integral auto number) { return std::to_string(number); }

  std::string markup_;
};

/// A name from the user's data, cut to fit a sentence or a cell.
Html name(std::string_view text, size_t most = 48);
/// "a, b, c and 5 more".
Html first_few(const std::vector<std::string>& names, size_t most);

/// One of the report's boxes. A `wide` one has a row to itself.
Html card(const Html& title, const Html& body, bool wide = false);
/// What to know before believing the figures.
Html caution(const Html& text);

/// The first cell of each row is its heading. A table that is too wide for the page scrolls by itself.
class HtmlTable {
 public:
  explicit HtmlTable(const std::vector<Html>& headings);

  void add(const std::vector<Html>& cells);
  Html html() const;

 private:
  Html headings_;
  Html rows_;
};

inline Html cell(std::string_view text) { return {"{}", text}; }

}  // namespace manyfit::pages
