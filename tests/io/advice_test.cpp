// Each flag or command that a refusal offers is taken out of it and tried.
#include "tests/io/advice.hpp"

#include "tests/io/files.hpp"

namespace manyfit::test {
namespace {

const std::string kFirstOffer = ", give (--[-a-z0-9 ]+)";
const std::string kSecondOffer = "; if [^,]+, give (--[-a-z0-9 ]+)";

}  // namespace

TEST_CASE("a doubtful start is refused, and the flags that it names give the table") {
  const std::string spectra = rows_like("s{i},0.{a},0.{b},0.{c},0.{a}");
  const std::string spectrum = "60: id:text 1111.1:number 1091.7:number 1072.9:number 1054.8:number";
  const std::string answers = rows_like("70{i},{x},{z},{x}");
  const std::string survey = "60: who:number Cycle?:category/2 Town?:category/3 Again?:category/2";
  const std::string logged = rows_like("{a}.5,{b},-{c}");
  const std::string log = "60: hz:number re:number im:number";
  const std::string bare_log = "60: c1:number c2:number c3:number";
  const auto [content, right] = GENERATE_COPY(table<std::string, std::string>({
      {"id,1111.1,1091.7,1072.9,1054.8\n" + spectra, spectrum},
      {"id,1111.1,1091.7,1072.9,1054.8\nnm,900,916,932,948\n" + spectra, spectrum},
      {"id,1111.1,1091.7,1072.9,1054.8\n,900,916,932,948\n" + spectra, spectrum},
      {"Spectra\n\nid,1111.1,1091.7,1072.9,1054.8\n,,,,\nnm,900,916,932,948\n" + spectra, spectrum},
      {"id,400,410,420,430\nnm,1111.1,1091.7,1072.9,1054.8\n" + spectra,
       "60: id:text 400:number 410:number 420:number 430:number"},
      {"400.5,410.1,433.2\n" + rows_like("0.{a},0.{b},0.{c}"), "60: 400.5:number 410.1:number 433.2:number"},
      {"probe,11,flag,12,flag\n" + rows_like("p{i},{a},{x},{b},{x}"),
       "60: probe:text 11:number flag_1:category/2 12:number flag_2:category/2"},
      {"11,12,kind\n" + rows_like("{a},{b},{z}"), "60: 11:number 12:number kind:category/3"},
      {"who,Cycle?,Town?,Again?\n,Response,Response,Response\n" + answers, survey},
      {"who,Cycle?,Town?,Again?\nId,Do you cycle?,Which town?,Again?\n{id},{q1},{q2},{q3}\n" + answers, survey},
      {"Cycle?,Town?\nResponse,Response\n" + rows_like("{x},{z}"), "60: Cycle?:category/2 Town?:category/3"},
      {"town,mass\n,kg\n" + rows_like("{z},{a}"), "60: town:category/3 mass:number"},
      {"Rate,100,5\nGain,2,3\nhz,re,im\n" + logged, log},
      {"Logger\n1,2,3\n4,5,6\n7,8,9\n1,5,9\n\nhz,re,im\n" + logged, log},
      {"Rate,100,5\nGain,2,3\nhz,re,im\n1/s,Ohm,mOhm\n" + logged, log},
      {"Rate,100\n12,3.5\nhz,re,im\n" + logged, log},
      {repeat("Some setting : 5\n", 300) + "hz,re,im\n" + logged, log},
      {repeat("Remark\n", 100) + logged, bare_log},
      {"Rate,100\nGain,5\n" + logged, bare_log},
      {"Sales,May,2024,final\nhz,re,im\n" + logged, log},
      {"Rate,100\nGain,5\ntown,mass\n" + rows_like("{z},{a}"), "60: town:category/3 mass:number"},
      {"60,3\n" + logged, bare_log},
      {"TOA5,hill,CR1000,12,os,job,34,Table1\nid,hz,re,im\nTS,Hz,Ohm,\n,,Smp,Smp\n" + rows_like("s{i},{a}.5,{b},-{c}"),
       "60: id:text hz:number re:number im:number"},
  }));
  INFO(content.substr(0, 200));
  const Shell shell;
  shell.write("t.csv", content);
  CHECK(outline(shell, "t.csv " + advice_of(shell, "manyfit inspect t.csv", kFirstOffer)) == right);
}

TEST_CASE("skipping is offered only where the top of the file may be at fault") {
  const Shell shell;
  const auto refusal = [&](const std::string& content, const std::string& flags = "") {
    shell.write("t.csv", content);
    return shell.run("manyfit inspect t.csv " + flags).err;
  };
  const std::string pairs = rows_like("{a}.5,{b}");
  CHECK_THAT(refusal("a,b,c\n" + pairs + "1,2,3\n"), mentions("2 cells where 3") && !mentions("--skip-rows"));
  CHECK_THAT(refusal("Rate,100\nGain,5\n" + pairs), mentions("--skip-rows"));
  CHECK_THAT(refusal("a,b\n" + pairs + "Gain,5\n"), mentions("'Gain'") && !mentions("--skip-rows"));
  const std::string words = "Export,May,,\ntown,cycle,bus,walk\n" + rows_like("{z},{x},{x},{x}");
  CHECK_THAT(refusal(words, "--skip-rows 0 --header-rows 1 --ignore town"), mentions("names stand further down"));
}

TEST_CASE("a switch with a value after a blank is shown how to be written") {
  const Shell shell;
  shell.write("t.csv", "a,y\n" + rows_like("{a},{b}.5"));
  const std::string train = "manyfit train t.csv --target y -n 2 --epochs 2 ";
  shell.output_of(train + advice_of(shell, train + "--refit false", "Write (.+)"));
}

TEST_CASE("a scale above thousands of columns is doubted too") {
  std::string text;
  for (int column = 0; column < 3000; ++column) text += std::to_string(4000 - 1.25 * column) + ",";
  const Shell shell;
  shell.write("t.csv", text + "\n" + rows_like(repeat("0.{a},0.{b},", 1500)));
  CHECK(outline(shell, "t.csv " + advice_of(shell, "manyfit inspect t.csv", kFirstOffer)).starts_with("60: 4000.0"));
}

TEST_CASE("the other flags that it names keep the row as data") {
  const auto [content, rows] = GENERATE(table<std::string, std::string>({
      {"base,500,600,700\n" + rows_like("{z},0.{a},0.{b},0.{c}") + "x,450,1,1\n", "62:"},
      {"Title\nother,5\n" + rows_like("{z},{a}"), "61:"},
      {"Title\n\nCycle?,Town?\nMaybe,Elsewhere\n" + rows_like("{x},{z}"), "61:"},
      {"a,b\n1,2\nlow,high\n" + repeat("1,2\n2,1\n", 10), "22:"},
  }));
  INFO(content.substr(0, 200));
  const Shell shell;
  shell.write("t.csv", content);
  CHECK(outline(shell, "t.csv " + advice_of(shell, "manyfit inspect t.csv", kSecondOffer)).starts_with(rows));
}

TEST_CASE("the flags for the start reach training, held-out files, a configuration and prediction") {
  const Shell shell;
  const std::string rows = rows_like("{a},{x},{z}");
  shell.write("t.csv", "Survey\n1,2,3\nage,Cycle?,Town?\n,Response,Response\n" + rows);
  shell.write("plain.csv", "age,Cycle?,Town?\n" + rows);
  shell.write("job.toml", "skip_rows = 2\nheader-rows = 2\n");
  const std::string train = "manyfit train --recipe plain -n 2 --epochs 2 --target 'Cycle?' ";
  const std::string flags = " --skip-rows 2 --header-rows 2";
  shell.output_of(train + "t.csv --test t.csv --config job.toml");
  shell.output_of(train + "plain.csv --test plain.csv");
  CHECK(shell.output_of("gzip < t.csv | manyfit predict t.safetensors -" + flags) ==
        shell.output_of("manyfit predict plain.safetensors plain.csv"));
  CHECK_THAT(shell.output_of("manyfit evaluate t.safetensors t.csv t.csv" + flags), mentions("On 120 rows"));
  CHECK_THAT(shell.read("t.safetensors"), mentions(R"(\"--skip-rows\",\"2\",\"--header-rows\",\"2\")"));
  CHECK(advice_of(shell, "manyfit predict t.safetensors t.csv --skip-rows 2", kFirstOffer) == "--header-rows 2");
  CHECK_THAT(shell.run("manyfit inspect t.csv --skip-rows -1").err, mentions("takes a count"));
}

TEST_CASE("a flag cannot name a repeated name, and can name those that it offers") {
  const Shell shell;
  shell.write("t.csv", "a,y,y\n" + rows_like("{a},{b}.5,{c}.5"));
  const std::string train = "manyfit train t.csv --recipe plain -n 2 --epochs 2 ";
  for (const std::string flags : {"--target y", "--target a --ignore y", "--target a --categorical Y"})
    CHECK_THAT(shell.run(train + flags).err, mentions("called 'y': columns 2 and 3"));
  const std::string name = advice_of(shell, train + "--target y", "read as .* and ('y_2')");
  shell.output_of(train + "--target " + name);
  CHECK(lines_of(shell.output_of("manyfit predict t.safetensors t.csv"))[0].starts_with("y_2"));
}

TEST_CASE("each way out from a stray cell works, whatever the shell would make of it") {
  const std::string stray =
      GENERATE(values<std::string>({"n.d.", "can't tell", "-inf", "$HOME?", repeat("long ", 20) + "x"}));
  INFO(stray);
  const Shell shell;
  shell.write("t.csv", "Bob's mass,y\n" + rows_like("{a}.5,{b}") + stray + ",1\n");
  const auto offer = [&](const std::string& flag) {
    return "t.csv " + advice_of(shell, "manyfit inspect t.csv", "(" + flag + R"( (?:'[^']*'|\\')+))");
  };
  CHECK(outline(shell, offer("--missing")) == "61: Bob's mass:number y:number");
  CHECK(outline(shell, offer("--ignore")) == "61: Bob's mass:text y:number");
  if (stray != "-inf") CHECK(outline(shell, offer("--categorical")).starts_with("61: Bob's mass:category"));
}

TEST_CASE("the flags for doubtful cells settle them") {
  const auto [content, given, offer, right] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"a;y\n1.234;1\n2.345;2\n", "", "Give (--decimal ,)", "2: a:number y:number"},
      {"a;y\n1.234;1\n2.345;2\n", "", "or (--decimal \\.)", "2: a:number y:number"},
      {"d,y\n01/02/2024,1\n03/02/2024,2\n", "", "(--date-order mdy)", "2: d:date y:number"},
      {"t,y\n\xE9,1\n", "--encoding utf-8", "(--encoding [-\\w]+)", "1: t:category/1 y:number"},
      {"M,n.d.,1,2\nF,3,4,5\nM,6,7,8\n", "--categorical c2", "(--no-header)",
       "3: c1:category/2 c2:category/3 c3:number c4:number"},
      {"M,n.d.,1,2\nF,3,4,5\nM,6,7,8\n", "", "(--header)", "2: M:category/2 n.d.:number 1:number 2:number"},
      {"x,1,1\n5,2,3\n", "", "(--header)", "1: x:number 1_1:number 1_2:number"},
      {"400,500\n1,2\n", "--ignore 400", "(--header)", "1: 400:number 500:number"},
  }));
  INFO(content);
  const Shell shell;
  shell.write("t.csv", content);
  const std::string arguments = "t.csv " + given + " ";
  CHECK(outline(shell, arguments + advice_of(shell, "manyfit inspect " + arguments, offer)) == right);
}

}  // namespace manyfit::test
