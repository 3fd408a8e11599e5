#include <manyfit/devices.hpp>

#include "cli/commands/commands.hpp"
#include "cli/commands/saving.hpp"
#include "cli/commands/training_job.hpp"
#include "cli/output/console.hpp"

namespace manyfit::cli {
namespace {

void run_train(const Arguments& arguments) {
  const bool json = arguments.is_on("json");
  const TrainedModel trained = train_and_save(arguments, train);
  if (Ranks::rank() != 0) return;
  after_saving(trained.path, [&] {
    print(json ? trained.model.to_json() + "\n" : describe_training(trained));
    raise_late_failure(trained.model);
  });
}

}  // namespace

Command train_command() {
  Flags flags = training_flags();
  std::erase_if(flags, [](const Flag& flag) { return flag.group == "Sweep"; });
  return {
      .name = "train",
      .summary = "Train N members and write one model file",
      .operands = {data_operand()},
      .flags = flags,
      .examples = {{"32 members, saved as houses.safetensors", "houses.csv --target price -n 32"},
                   {"Score on rows that training never sees", "houses.csv --target price --test 0.2"},
                   {"Spend five minutes on a better ensemble", "houses.csv --target price --time-budget 300"},
                   {"Cross-validate, and keep each row's held-out prediction",
                    "houses.csv --target price --folds 5 --oof oof.csv"},
                   {"Members take values with slashes in turn",
                    "houses.csv --target price --lr 0.001/0.01 --hidden 32/64,64/128"},
                   {"The textbook network, on arrays", "X.npy --labels y.npy --recipe plain --out model.safetensors"},
                   {"Convolutional networks, on images",
                    "images.npy --labels y.npy --network 'conv(16,3) relu maxpool(2) flatten'"}},
      .run = run_train,
      .spans_ranks = true};
}

}  // namespace manyfit::cli
