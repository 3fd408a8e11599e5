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

TEST_CASE("Latin accents are joined, and nothing else is respelled") {
  CHECK(compose_accents("e\u0301 Z\u0307 u\u030B \xFF s\u030C") == "é Ż ű \xFF š");
  for (const std::string same :
       {"\u0301", "и\u0306", "é\u0301", "u\u0303", "\u2126", "\uFA19", "\u09DF", "\u0915\u093C", "\u1112\u1161\u11AB"})
    CHECK(compose_accents(same) == same);
}

TEST_CASE("spellings of a category are joined, or else pointed out") {
  CHECK(read_text("town\n" + repeat("Köln\nKöln\nKO\u0308LN\n", 4)).strings("town") == Strings(12, "Köln"));
  const Table apart = read_text("town\n" + repeat("Łódź\nŁódź\nŁÓDŹ\n", 4));
  CHECK(apart.strings("town")[2] == "ŁÓDŹ");
  CHECK(apart.guesses().back().text == "'Łódź' and 'ŁÓDŹ' are different categories");
}

TEST_CASE("a column is found in any letter case, in any script") {
  CHECK(read_text("x,Łódź\n1,2\n3,4\n").find("ŁÓDŹ") == 1);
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
