#include "cli/program.hpp"
#include "cli/signals.hpp"

int main(int argc, char** argv) {
  const int status = manyfit::cli::run_program({argv + 1, argv + argc});
  manyfit::cli::pass_on_ctrl_c();
  return status;
}
