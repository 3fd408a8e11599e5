// Writes the inputs that fuzzing starts from into FOLDER/csv, numpy, model, graph, stack and network.
#include <cstdint>
#include <fstream>
#include <iostream>

#include "lib/io/safetensors.hpp"
#include "tests/fuzz/small_model.hpp"
#include "tests/graph/stored_graphs.hpp"
#include "tests/graph/stored_stacks.hpp"

namespace manyfit::test {
namespace {

void write_all(const std::filesystem::path& folder, const Strings& seeds) {
  create_directories(folder);
  for (size_t i = 0; i < seeds.size(); ++i)
    std::ofstream(folder / ("seed" + std::to_string(i)), std::ios::binary) << seeds[i];
}

Strings csv_seeds() {
  const std::string plain = "a,b,y\n" + repeat("1.5,-20,3\n0.125,NA,4e2\n7,12345678.9,5\n", 8);
  return {
      plain,
      gzip(plain),
      "a,b,y\n" + repeat("-0.12345678901234567,1.234567890123456789e-05,9007199254740993\n", 8),
      plain + "All,69,98765271.2,3264\nAverage,1,2\n\n* a note\n(24 rows)\n",
      ",a,a,b\n,min,max,min\ng,,,\nx,1,2,3\nz,4,5,6\n",
      "      a  y\nk\n17  1.5  1\n4   2.5  2\n",
      "id,400,410\n" + repeat("s,0.5,0.25\n", 4),
      ("date;t;d;k;y\n20230403;26:03:04;Jan-23;kr. 1,5;1\n20230404;1 days 02:03:04;2010Q1;2 kr.;2\n"
       "20230405;PT1H30M;2023年1月5日;- kr;3\n20230406;1h 5m;23-01-05;3;4\n"),
      utf16(u"\uFEFFa\ty\r\n1\té\r\n2\tü\r\n", false),
      "sep=;\nTitle\n\na;d;t;y;\nkg;;;m\n1.234,5;31.01.2024;18.00.00;\xE9\n2 €;01.02.2024;19.30.00;x\n;;;\nTotal;;;\n",
      "# a,b,y\n1.0e+00 \"x \"\"y\"\"\" 2\n3 \"two\nlines\" 4\n",
      "\"a\" \"y\"\n\"1\" 02134 NA\n\"2\" 10001 ZA\n\"3\" 10001 BW\n",
      ",0,1,y\n0,\"$1,200\",12%,TRUE\n1,($5),−3%,false\n#N/A,7-,１２%,True\n",
      "id|a|y\n1|Tue, 5 Mar 2024 10:00 PM +02:00|1\n2|2024-01-31T10:00:00.5Z|2\n3|1/13/24|4\n"};
}

Strings numpy_seeds() {
  const std::string x = npy("<f4", "3, 2", bytes_of<float>({1, 2, 3, 4, 5, 7}));
  const std::string y = npy("<U1", "3,", bytes_of<char32_t>({U'é', U'b', U'b'}));
  return {x,
          npy(">i2", "2, 2, 2", "aabbccddeeffgghh", true),
          npy("<f2", "2, 2", "aabbccdd"),
          npy("<f8", "2, 2", bytes_of<double>({1, 1e100, 3, 4})),
          npy("|S2", "2, 2", "aabbccdd"),
          zip({{"x.npy", x}, {"y.npy", y}}, false),
          zip({{"x.npy", x}, {"y.npy", y}, {"feature_names.npy", npy("|S1", "2,", "ab")}}, false),
          zip({{"a.npy", y}, {"b.npy", y}}, true)};
}

Strings model_seeds() {
  Strings seeds;
  for (const char* target : {"y", "side"}) {
    const Folder folder;
    small_model(target).save(folder.path() / "model");
    seeds.push_back(SafetensorsReader(folder.path() / "model").metadata().at("manyfit"));
    std::string file = content_of(folder.path() / "model");
    seeds.push_back(file);
    seeds.push_back(file.replace(file.find("checksum"), 1, "_"));
  }
  return seeds;
}

Strings graph_seeds() {
  Strings seeds;
  for (const Network& network : sample_networks()) seeds.push_back(with_constants(network).dump());
  return seeds;
}

Strings stack_seeds() {
  const Folder folder;
  save_stopped_stack(folder.path() / "stack");
  std::string file = content_of(folder.path() / "stack");
  return {StoredStack(folder.path() / "stack").json.dump(), file.replace(file.find("checksum"), 1, "_")};
}

Strings network_seeds() {
  return {"conv(4,3) batchnorm relu maxpool(2) residual(conv(4,2,1) residual(gelu)) avgpool(1) flatten dropout(0.25)",
          "Embed(7, 4), transformer(2,6), layernorm, mean, dense(1048576)", "lstm(3) gru (2) leaky_relu() last"};
}

}  // namespace
}  // namespace manyfit::test

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: write_seeds FOLDER\n";
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  manyfit::test::write_all(folder / "csv", manyfit::test::csv_seeds());
  manyfit::test::write_all(folder / "numpy", manyfit::test::numpy_seeds());
  manyfit::test::write_all(folder / "model", manyfit::test::model_seeds());
  manyfit::test::write_all(folder / "graph", manyfit::test::graph_seeds());
  manyfit::test::write_all(folder / "stack", manyfit::test::stack_seeds());
  manyfit::test::write_all(folder / "network", manyfit::test::network_seeds());
}
