#pragma once

#include "cli/arguments/command.hpp"

namespace manyfit::cli {

Command train_command();
Command sweep_command();
Command predict_command();
Command evaluate_command();
Command explain_command();
Command inspect_command();
Command export_command();
Command merge_command();
Command devices_command();

inline Operand model_operand() { return {"model", "A model file, from train, sweep, merge, Python or C++"}; }

inline Operand data_operand() {
  return {
      "data",
      "A table (CSV or the like, gzipped or not, or Parquet), a .npy or .npz array, a folder, or - for standard input",
      true};
}

}  // namespace manyfit::cli
