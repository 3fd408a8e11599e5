#include "lib/io/cells/text.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {

TEST_CASE("case is folded in any script") {
  const auto [one, other] = GENERATE(table<std::string, std::string>({
      {"ŁÓDŹ", "Łódź"},
      {"ЁЛКА  Її", "ёлка її"},
      {"ΟΔΌΣ", "οδός"},
      {"ԵՐԵՎԱՆ", "Երեվան"},
      {"VIE\u0323\u0302T", "Viê\u0323t"},
      {"ＡＢ\u00A0É", "ab e\u0301"},
      {"A\xFF", "a\xFF"},
  }));
  CHECK(fold(one) == fold(other));
}

TEST_CASE("folding keeps different words apart") {
  CHECK(fold("Maße") != fold("Masse"));
  CHECK(fold("kır") != fold("kir"));
  CHECK(fold("KİR") != fold("KIR"));
  CHECK(fold("m²") != fold("m2"));
  CHECK(fold("côte") != fold("cote"));
}

TEST_CASE("accents are joined in any script, and nothing else is respelled") {
  CHECK(compose_accents("и\u0306 か\u3099 \u1112\u1161\u11AB e\u0323\u0302") == "й が 한 ệ");
  for (const std::string same : {"\u2126", "\uFA19", "\u09DF", "\u0915\u093C", "e\u0301\xFF"})
    CHECK(compose_accents(same) == same);
}

TEST_CASE("spellings of a category are joined in any script") {
  CHECK(read_text("town\n" + repeat("Łódź\nŁódź\nŁÓDŹ\n", 4)).strings("town") == Strings(12, "Łódź"));
}

TEST_CASE("UTF-8 is valid up to its first fault, wherever that lies") {
  const std::string fault =
      GENERATE("\x80", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82");
  for (size_t letters = 0; letters < 70; ++letters) {
    const std::string valid = repeat("a", letters) + "😀" + repeat("b", letters);
    CHECK(valid_utf8_length(valid) == valid.size());
    CHECK(valid_utf8_length(valid + fault) == valid.size());
    CHECK(valid_utf8_length((valid + fault).append(valid)) == valid.size());
  }
}

TEST_CASE("an excerpt spells out controls and stray bytes") {
  CHECK(excerpt("é\n\t\u0085\xFF😀") == R"('é\n\x09\x85\xff😀')");
}

}  // namespace manyfit::test
