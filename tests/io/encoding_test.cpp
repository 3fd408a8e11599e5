// Text that is not UTF-8, from training to prediction.
#include "tests/cli/shell.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

const std::string kRussian = "город,size,grade\n" + repeat("Омск,1,да\nТула,2,нет\nОмск,3,да\nТула,5,нет\n", 10);
const std::string kTrainOnGrades = "manyfit train old.csv --recipe plain -n 2 --epochs 2 --quiet --target grade ";

void write_russian(const Shell& shell) {
  shell.write("new.csv", kRussian);
  shell.output_of("iconv -f utf-8 -t cp1251 new.csv > old.csv");
}

}  // namespace

TEST_CASE("text that may be garbled is shown in a warning, and where a column is not found") {
  const Shell shell;
  write_russian(shell);
  const auto shows_it = mentions("'ãîðîä'. If that is garbled, name the right encoding, such as --encoding cp1251");
  CHECK_THAT(shell.run(kTrainOnGrades).err, mentions("warning: The text is not UTF-8") && shows_it);
  for (const std::string flag : {"--target", "--ignore", "--categorical", "--weight"}) {
    const std::string err = shell.run(kTrainOnGrades + flag + " город").err;
    CHECK_THAT(lines_of(err).back(), mentions("no column 'город'") && shows_it);
  }
  CHECK_THAT(shell.run(kTrainOnGrades + "--encoding cp1251").err, !mentions("--encoding"));

  shell.output_of("manyfit train new.csv --recipe plain -n 2 --epochs 2 --target grade");
  CHECK_THAT(shell.run("manyfit predict new.safetensors old.csv").err, mentions("lacks the column") && shows_it);
}

TEST_CASE("prediction uses training's encoding, unless the file shows its own") {
  const Shell shell;
  write_russian(shell);
  shell.write("marked.csv", "\uFEFF" + kRussian);
  shell.output_of("iconv -f utf-8 -t utf-16 new.csv > wide.csv; iconv -f utf-8 -t koi8-r new.csv > koi.csv");
  shell.output_of(kTrainOnGrades + "--encoding cp1251");
  const std::string predict = "manyfit predict old.safetensors ";
  const std::string right = shell.output_of(predict + "old.csv --encoding cp1251");
  CHECK_THAT(right, mentions("нет"));
  for (const char* data : {"old.csv", "- < old.csv", "marked.csv", "wide.csv", "koi.csv --encoding koi8-r"}) {
    const Outcome outcome = shell.run(predict + data);
    CHECK(outcome.out == right);
    CHECK(outcome.err.empty());
  }
  const Outcome plain = shell.run(predict + "new.csv");
  CHECK(plain.out == right);
  CHECK_THAT(plain.err, mentions("the text is UTF-8, and training's was 'cp1251'"));
  CHECK_THAT(shell.output_of("manyfit evaluate old.safetensors old.csv"), mentions("On 40 rows"));
}

TEST_CASE("so do a warm start and a merge") {
  const Shell shell;
  write_russian(shell);
  shell.output_of(kTrainOnGrades + "--encoding cp1251 --out first.safetensors");
  const auto predictions_after = [&](const std::string& command) {
    CHECK_THAT(shell.run(command + " --out next.safetensors").err, !mentions("UTF-8") && !mentions("unseen"));
    return shell.output_of("manyfit predict next.safetensors old.csv");
  };
  for (const std::string& command :
       {kTrainOnGrades + "--init first.safetensors", std::string("manyfit merge first.safetensors --data old.csv")}) {
    CHECK(predictions_after(command) == predictions_after(command + " --encoding cp1251"));
  }
}

TEST_CASE("ASCII is not taken for training's UTF-16") {
  const Shell shell;
  shell.output_of("iconv -f utf-8 -t utf-16le small.csv > wide.csv");
  shell.output_of("manyfit train wide.csv --encoding utf-16le --target y --ignore id -n 2 --epochs 2");
  CHECK(shell.output_of("manyfit predict wide.safetensors small.csv") ==
        shell.output_of("manyfit predict wide.safetensors wide.csv"));
}

TEST_CASE("models of one table in two encodings can be merged") {
  const Shell shell;
  write_russian(shell);
  shell.output_of(kTrainOnGrades + "--encoding cp1251");
  shell.output_of("manyfit train new.csv --recipe plain -n 2 --epochs 2 --target grade --first-id 2");
  CHECK_THAT(shell.output_of("manyfit merge old.safetensors new.safetensors --data new.csv --out both.safetensors"),
             mentions("Merged 4 members"));
}

}  // namespace manyfit::test
