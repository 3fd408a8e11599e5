#include "ensemble/export/pages/html.hpp"

#include <algorithm>

#include "ensemble/export/pages/text.hpp"
#include "lib/io/cells/printable.hpp"

namespace manyfit::pages {

std::string Html::fill(std::string_view markup, std::initializer_list<std::string> arguments) {
  std::string filled;
  for (const std::string& argument : arguments) {
    const size_t place = markup.find("{}");
    filled.append(markup.substr(0, place)).append(argument);
    markup = markup.substr(place).substr(2);  // throws if there are more arguments than places
  }
  return filled.append(markup);
}

std::string Html::safe(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      case '\'': escaped += "&#39;"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

Html name(std::string_view text, size_t most) {
  constexpr size_t kMostOnHover = 300;
  const std::string shown = printable(text, most);
  const std::string longer = printable(text, kMostOnHover);
  return shown == longer ? Html("<bdi>{}</bdi>", shown) : Html(R"(<bdi title="{}">{}</bdi>)", longer, shown);
}

Html first_few(const std::vector<std::string>& names, size_t most) {
  Html list;
  for (size_t i = 0; i < std::min(most, names.size()); ++i)
    list += {"{}{}", i == 0 ? "" : i + 1 == names.size() ? " and " : ", ", name(names[i])};
  if (names.size() > most) list += {" and {} more", whole(names.size() - most)};
  return list;
}

Html card(const Html& title, const Html& body, bool wide) {
  return {"<section class=\"{}\">\n<h2>{}</h2>\n{}\n</section>\n", wide ? "card wide" : "card", title, body};
}

Html caution(const Html& text) { return {R"(<p class="caution">{}</p>)", text}; }

HtmlTable::HtmlTable(const std::vector<Html>& headings) {
  for (const Html& heading : headings) headings_ += {R"(<th scope="col">{}</th>)", heading};
}

void HtmlTable::add(const std::vector<Html>& cells) {
  rows_ += {R"(<tr><th scope="row">{}</th>)", cells.front()};
  for (size_t i = 1; i < cells.size(); ++i) rows_ += {"<td>{}</td>", cells[i]};
  rows_ += "</tr>\n";
}

Html HtmlTable::html() const {
  return {"<div class=\"scrolls\"><table>\n<thead><tr>{}</tr></thead>\n<tbody>{}</tbody></table></div>\n", headings_,
          rows_};
}

}  // namespace manyfit::pages
