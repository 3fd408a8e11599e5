// Images of bytes stay bytes, and give the model that their floats give.
#include <fstream>

#include "ensemble/tabular/prepared_table.hpp"
#include "lib/io/table/table_data.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

constexpr size_t kRows = 300;
constexpr size_t kWidth = 24;

/// Of 2 by 3 by 4. The first pixel is constant, and the second channel nearly so, which has it shifted.
template <class T>
Table images(bool is_flat = false, bool has_gap = false) {
  const auto pixels = std::make_shared<std::vector<T>>(kRows * kWidth);
  std::vector<double> y(kRows);
  for (size_t i = 0; i < pixels->size(); ++i) {
    const size_t usual = i % kWidth == 0 ? 9 : (i * i / 7 + i) % 256;
    (*pixels)[i] = static_cast<T>(is_flat && i % kWidth >= 12 ? 255 - (i % 401 == 0 ? 1 : 0) : usual);
    y[i / kWidth] += i % kWidth < 4 ? (*pixels)[i] : 0;
  }
  if (has_gap) y[5] = NAN;
  std::vector<std::string> names(kWidth);
  Table table;
  table.add_columns_view(names, {pixels->data(), kRows, kWidth, 1, pixels}).add_column("y", y);
  return table;
}

Options options_for(const std::string& network) {
  Options options{.target = {"y"}, .members = 2, .batch_size = 32, .epochs = 2};
  options.set("network", network);
  if (network.starts_with("conv")) options.set("input_shape", "2,3,4");
  return options;
}

constexpr const char* kImageNetwork = "conv(3,3) relu flatten";

}  // namespace

TEST_CASE("Bytes give the model and the predictions that their floats give") {
  const std::string network = GENERATE(as<std::string>(), kImageNetwork, "dense(5) relu");
  const std::string setting = GENERATE("folds=2", "devices=cpu:0,cpu:1", "valid=0.2");
  const bool is_awkward = GENERATE(false, true);
  CAPTURE(network, setting, is_awkward);
  Options options = options_for(network);
  options.set(setting.substr(0, setting.find('=')), setting.substr(setting.find('=') + 1));
  if (setting.starts_with("devices")) options.set("split", "data");
  const Table bytes = images<uint8_t>(is_awkward, is_awkward);
  const Table floats = images<float>(is_awkward, is_awkward);

  const PreparedTable prepared(bytes, options, {});
  CHECK(prepared.data().arrays.x.bytes != nullptr);
  CHECK(prepared.checksum() == PreparedTable(floats, options, {}).checksum());
  const Ensemble model = train(bytes, options);
  CHECK(weights_of(model, 1) == weights_of(train(floats, options), 1));
  CHECK(reloaded(model).predict(bytes).mean == model.predict(floats).mean);
}

TEST_CASE("A whole matrix of bytes is read where it lies") {
  const Table table = images<uint8_t>();
  const void* first = data_of(table).columns[0].cells.chunks()[0].data;
  CHECK(PreparedTable(table, options_for(kImageNetwork), {}).data().arrays.x.bytes == first);
}

TEST_CASE("A large file of bytes is one matrix, whose blocks can be freed one by one") {
  const TemporaryFile file("bytes.npy");
  const std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (50000, 24), }\n";
  std::string pixels(50'000 * kWidth, 0);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<char>(1 + i % 127);
  std::ofstream(file.path, std::ios::binary)
      << "\x93NUMPY\1" << '\0' << static_cast<char>(header.size()) << '\0' << header << pixels;
  Table table = read_table(file.path);
  table.add_column("y", random_column(50'000, 1, 0));
  Cells cells = data_of(table).columns[0].cells;
  REQUIRE(cells.chunks().size() > 1);
  CHECK(PreparedTable(table, options_for(kImageNetwork), {}).data().arrays.x.bytes == cells.chunks()[0].data);

  const std::weak_ptr<const void> first = cells.chunks()[0].owner;
  const size_t next = cells.chunks()[0].rows;
  table = Table();
  cells.release_before(next);
  CHECK(first.expired());
  CHECK(*static_cast<const char*>(cells.chunks()[1].data) == pixels[next * kWidth]);
}

TEST_CASE("Validation rows may come in another type than training's") {
  const auto trained = [](const Table& table, const Table& valid) {
    Options options = options_for("dense(5) relu");
    options.valid = valid;
    const Ensemble model = train(table, options);
    return std::pair(weights_of(model, 1), PreparedTable(table, options, {}).checksum());
  };
  const auto expected = trained(images<float>(), images<float>(true));
  CHECK(trained(images<uint8_t>(), images<uint8_t>(true)) == expected);
  CHECK(trained(images<uint8_t>(), images<float>(true)) == expected);
  CHECK(trained(images<float>(), images<uint8_t>(true)) == expected);
}

}  // namespace manyfit::test
