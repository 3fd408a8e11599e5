#include <manyfit/manyfit.hpp>

#include "tests/support/catch.hpp"

namespace manyfit {

TEST_CASE("an error lists the settings that it means, and spells them as C++ does") {
  const Table table = Table().add_column("x", std::vector{1.0, 2.0, 4.0}).add_column("y", std::vector{1.5, 2.5, 0.5});
  try {
    train(table, {.target = {"y"}, .recipe = "plain", .patience = 3});
    FAIL("it was not refused");
  } catch (const InputError& error) {
    CHECK(error.settings() == std::vector<std::string>{"patience", "folds"});
    CHECK(std::string(error.what()) == "`.patience` needs validation rows to watch. Add `.folds = 5`.");
  }
}

TEST_CASE("values are spelled by their kind") {
  const auto spelled = detail::spell_settings;
  CHECK(spelled("⟦loss=gamma⟧ ⟦valid=0.2⟧ ⟦header=false⟧") == R"(`.loss = "gamma"` `.valid = 0.2` `.header = false`)");
  CHECK(spelled("⟦encoding=cp932⟧ (⟦ignore='a⟧ b'⟧).") == R"(`.encoding = "cp932"` (`.ignore = {"a⟧ b"}`).)");
  CHECK(spelled("⟦missing=-999⟧ ⟦missing=inf⟧") == R"(`.missing = {"-999"}` `.missing = {"inf"}`)");
  CHECK(spelled(R"(⟦ignore='owners'\'' "größe" a\b'⟧)") == R"(`.ignore = {"owners' \"größe\" a\\b"}`)");
  CHECK(spelled("⟦vary=lr=0:1⟧") == R"(`.vary = {{"lr", "0:1"}}`)");
  CHECK(spelled("The members' 'it's' ⟦beta1⟧. a⟧ ⟦b ⟦lr⟧ ⟦") == "The members' 'it's' `.beta1`. a⟧ ⟦b `.lr` ⟦");
}

TEST_CASE("a user's text keeps its brackets") {
  const std::string name = GENERATE("⟦lr⟧", "id⟦seed⟧", "a ⟦epochs=3⟧ b", "it's ⟦lr⟧", "⟦⟧", "b⟧");
  try {
    train(Table().add_column(name, std::vector{1.0, 2.0}), {.target = {"y"}});
    FAIL("it was not refused");
  } catch (const InputError& error) {
    CHECK(std::string(error.what()).find("'" + name + "'") != std::string::npos);
    CHECK(error.settings() == std::vector<std::string>{"target"});
  }
  CHECK_THROWS_WITH(read_table("⟦seed⟧.csv"), "Cannot open ⟦seed⟧.csv: No such file or directory.");
  CHECK(Error(name).what() == name);
}

}  // namespace manyfit
