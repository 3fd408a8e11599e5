#include "lib/io/cells/missing.hpp"

#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {

MissingMarks::MissingMarks(std::span<const std::string> extra) {
  for (const std::string& mark : extra) {
    texts_.emplace_back(trim(mark));
    if (const std::optional<double> value = parse_plain_number(trim(mark), '.')) values_.push_back(*value);
  }
}

bool MissingMarks::anywhere(std::string_view text) const {
  return text.empty() || std::ranges::find(texts_, text) != texts_.end();
}

bool MissingMarks::among_labels(std::string_view text) const {
  // Letter case matters for the short ones: Na is sodium, and Nan a name.
  return anywhere(text) || text == "NA" || text == "NaN" || text == "nan" || text == "NaT" || text == "?" ||
         text == "\\N" ||
         is_one_of(text, {"n/a", "null", "<na>", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!",
                          "#null!", "#nv", "#wert!"});
}

bool MissingMarks::among_numbers(std::string_view text) const {
  if (!text.empty() && is_digit(text.back())) return anywhere(text);
  return among_labels(text) ||
         is_one_of(text,
                   {"na",        "nan", "-nan", "+nan", "n.a.", "n.a", "none", "nil", "missing", "(null)",  "(blank)",
                    "undefined", "-",   "--",   "---",  "–",    "—",   ".",    "..",  "...",     "1.#qnan", "-1.#ind"});
}

}  // namespace manyfit
