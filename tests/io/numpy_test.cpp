#include <algorithm>
#include <cstdint>
#include <numeric>

#include "lib/io/numpy/npz_writer.hpp"
#include "lib/io/table/table_data.hpp"
#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

const std::string kMatrix = "c1:number=1|4; c2:number=2|5; c3:number=3|6";
const std::string kFeatures = npy("<f4", "2, 3", bytes_of<float>({1, 2, 3, 4, 5, 6}));
const std::string kLabels = npy("<i8", "2,", bytes_of<int64_t>({7, -8}));

template <class T>
void check_type(const std::string& type, const std::vector<T>& rows = {1, 2, 3, 4, 5, 6}) {
  INFO(type);
  CHECK(dump(read_text(npy("<" + type, "2, 3", bytes_of(rows)))) == kMatrix);
  std::string columns = bytes_of<T>({rows[0], rows[3], rows[1], rows[4], rows[2], rows[5]});
  for (auto item = columns.begin(); item != columns.end(); item += sizeof(T)) std::reverse(item, item + sizeof(T));
  CHECK(dump(read_text(npy(">" + type, "2, 3", columns, true))) == kMatrix);
}

}  // namespace

TEST_CASE("an array is read in any type, order and endianness") {
  check_type<float>("f4");
  check_type<double>("f8");
  check_type<uint16_t>("f2", {0x3C00, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600});
  check_type<int8_t>("i1");
  check_type<uint8_t>("u1");
  check_type<int16_t>("i2");
  check_type<uint16_t>("u2");
  check_type<int32_t>("i4");
  check_type<uint32_t>("u4");
  check_type<int64_t>("i8");
  check_type<uint64_t>("u8");
  CHECK(dump(read_text(npy("|b1", "2,", bytes_of<uint8_t>({1, 0})))) == "c1:number=1|0");
  CHECK(read_text(npy("<i4", "1,", bytes_of<int32_t>({-16'777'217}))).numbers("c1") == Numbers{-16'777'217});
  CHECK(dump(read_text(gzip(kFeatures))) == kMatrix);
}

TEST_CASE("further axes are flattened in C order") {
  const std::string expected = "c1:number=0; c2:number=1; c3:number=2; c4:number=3; c5:number=4; c6:number=5";
  CHECK(dump(read_text(npy("|u1", "1, 2, 3", bytes_of<uint8_t>({0, 1, 2, 3, 4, 5})))) == expected);
  CHECK(dump(read_text(npy("|u1", "1, 2, 3", bytes_of<uint8_t>({0, 3, 1, 4, 2, 5}), true))) == expected);
}

TEST_CASE("an array of many blocks keeps its order") {
  std::vector<float> items(1'200'000);
  std::iota(items.begin(), items.end(), 0.0F);
  const bool fortran = GENERATE(false, true);
  Numbers expected(items.size() / 2);
  for (size_t row = 0; row < expected.size(); ++row)
    expected[row] = items[fortran ? expected.size() + row : 2 * row + 1];
  CHECK((read_text(npy("<f4", "600000, 2", bytes_of(items), fortran)).numbers("c2") == expected));
}

TEST_CASE("labels become the default targets") {
  const Folder folder;
  const auto with_labels = [&](const std::string& labels) {
    return read_text(kFeatures, {.labels = folder.write("y.npy", labels)});
  };
  CHECK(dump(with_labels(kLabels)) == kMatrix + "; y:number=7|-8");
  CHECK(data_of(with_labels(kLabels)).default_targets == Strings{"y"});
  CHECK(data_of(with_labels(kFeatures)).default_targets == Strings{"y1", "y2", "y3"});
  CHECK(with_labels(npy("<U2", "2,", bytes_of<char32_t>({U'é', 0, U'n', U'o'}))).strings("y") == Strings{"é", "no"});
  CHECK_THROWS_WITH(with_labels(npy("|u1", "3,", "abc")), mentions("3 labels, and the table has 2 rows"));
  CHECK_THROWS_WITH(with_labels("y\n1\n2\n"), mentions("⟦target⟧"));
}

TEST_CASE("flags apply to arrays too") {
  CHECK(dump(read_text(kFeatures, {.missing = {"5"}, .categorical = {"c1"}})) ==
        "c1:category=1|4; c2:number=2|; c3:number=3|6");
}

TEST_CASE("an archive holds features and targets, or named columns") {
  const bool compressed = GENERATE(false, true);
  CHECK(dump(read_text(zip({{"y.npy", kLabels}, {"X.npy", kFeatures}}, compressed))) == kMatrix + "; y:number=7|-8");
  CHECK(dump(read_text(zip({{"age.npy", kLabels}, {"pay.npy", kLabels}}, compressed))) ==
        "age:number=7|-8; pay:number=7|-8");

  const Folder folder;
  const std::string path =
      folder.write("d.npz", zip({{"x_train.npy", kFeatures}, {"y_train.npy", kLabels}}, compressed));
  CHECK_THROWS_WITH(read_table(path), mentions("'x_train' and 'y_train'") && mentions("d.npz:NAME"));
  CHECK(dump(read_table(path + ":x_train", {.labels = path + ":y_train"})) == kMatrix + "; y:number=7|-8");
}

TEST_CASE("strings get the types that a text file would") {
  CHECK(dump(read_text(npy("|S3", "2, 2", "1.5rednanred"))) == "c1:number=1.5|; c2:category=red|red");
  CHECK(dump(read_text(npy("|S3", "2,", "1.52.5"), {.categorical = {"c1"}})) == "c1:category=1.5|2.5");
}

TEST_CASE("an archive may name its features") {
  const auto with_names = [](const std::string& names) {
    return read_text(zip({{"X.npy", kFeatures}, {"y.npy", kLabels}, {"feature_names.npy", names}}, false)).names();
  };
  CHECK(with_names(npy("|S1", "3,", "abc")) == Strings{"a", "b", "c", "y"});
  CHECK(with_names(npy("|S1", "3,", "aby")) == Strings{"c1", "c2", "c3", "y"});
  CHECK(with_names(npy("|O", "3,", "abc")) == Strings{"c1", "c2", "c3", "y"});
}

TEST_CASE("several arrays are one table") {
  const Folder folder;
  folder.write("1.npy", kFeatures);
  folder.write("2.npy", kFeatures);
  CHECK(read_table(folder.path()).numbers("c3") == Numbers{3, 6, 3, 6});
  folder.write("y.npy", kLabels);
  CHECK_THROWS_WITH(read_table(folder.path()), mentions("⟦labels⟧"));
}

TEST_CASE("an archive that is cut anywhere is refused") {
  const std::string whole = zip({{"x.npy", kFeatures}, {"y.npy", kLabels}}, GENERATE(false, true));
  for (size_t length = 4; length + 2 < whole.size(); ++length)  // the last 2 bytes are not needed
    CHECK_THROWS_WITH(read_text(whole.substr(0, length)), mentions("incomplete zip archive"));
}

TEST_CASE("a written archive, with its 64-bit sizes, is read back, and is the same each time") {
  const Folder folder;
  const auto written = [&](const std::filesystem::path& path) {
    detail::AtomicFile file(path);
    NpzWriter npz(file);
    npz.add("age", std::vector<int64_t>{7, -8});
    npz.add("town", Strings{"Łódź", "😀"});
    npz.finish();
    file.commit();
    return content_of(path);
  };
  const std::string first = written(folder.path() / "a.npz");
  CHECK(dump(read_text(first)) == "age:number=7|-8; town:category=Łódź|😀");
  CHECK(first == written(folder.path() / "b.npz"));
  CHECK(first.substr(10, 4) == std::string("\0\0\x21\0", 4));  // midnight on the first day of 1980
}

TEST_CASE("a bad array is refused with the cause") {
  std::string flipped = zip({{"x.npy", kFeatures}}, false);
  flipped[100] ^= 1;
  const auto [content, cause] = GENERATE_COPY(table<std::string, std::string>({
      {npy("<f4", "1000000000000, 100", "abcd"), "claims 1000000000000 rows"},
      {npy("<f4", "2, 4611686018427387904, 4", ""), "columns"},
      {kFeatures.substr(0, kFeatures.size() - 1), "cut short"},
      {kFeatures.substr(0, 20), "header claims"},
      {kFeatures + kFeatures, "after its array"},
      {npy("<f4", "0, 3", ""), "no rows"},
      {npy("<f4", "", "abcd"), "single number"},
      {npy("<f4", "-1,", "abcd"), "does not describe an array"},
      {npy("|O", "1,", "abcd"), "Python objects"},
      {npy("<c8", "1,", "abcdefgh"), "'<c8'"},
      {flipped, "damaged"},
      {zip({{"x.npy", kFeatures}}, true).substr(0, 60), "incomplete"},
  }));
  CHECK_THROWS_AS(read_text(content), InputError);
  CHECK_THROWS_WITH(read_text(content), mentions(cause));
}

}  // namespace manyfit::test
