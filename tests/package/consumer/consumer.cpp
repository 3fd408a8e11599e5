#include <cmath>
#include <cstdlib>
#include <fstream>

#include <manyfit/manyfit.hpp>

int main() {
  std::ofstream file("line.csv");
  file << "x,y\n";
  for (int i = 0; i < 200; ++i) file << i % 20 << ',' << 3 * (i % 20) + 1 << '\n';
  file.close();

  const auto table = manyfit::read_table("line.csv");
  manyfit::train(table, {.target = {"y"}, .members = 4, .recipe = "plain"}).save("line.safetensors");
  const double at_ten = manyfit::load("line.safetensors").predict(table).mean[10];
  return std::abs(at_ten - 31) < 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
