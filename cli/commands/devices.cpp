#include <fmt/format.h>

#include <manyfit/devices.hpp>
#include <manyfit/error.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/commands/commands.hpp"
#include "cli/output/console.hpp"
#include "cli/output/json.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

std::string describe_devices(const std::vector<Device>& found) {
  Grid grid("ll");
  for (const Device& device : found) {
    grid.add({device.name, (device.available ? "" : "not available: ") + device.description});
  }
  return grid.text();
}

std::string describe_checks(const std::vector<EngineCheck>& checks) {
  Grid grid("lrrl");
  grid.add({"engine", "deviation", "tolerance", ""});
  for (const EngineCheck& check : checks) {
    grid.add({check.engine, fmt::format("{:.1e}", check.deviation), fmt::format("{:.1e}", check.tolerance),
              check.passed ? "passed" : "FAILED"});
  }
  return grid.text();
}

void require_passes(const std::vector<EngineCheck>& checks) {
  std::vector<std::string> failed;
  for (const EngineCheck& check : checks) {
    if (!check.passed) failed.push_back(check.engine);
  }
  if (failed.empty()) return;
  throw Error("These engines disagree with the reference: " + join(failed, ", ") +
              ". Choose another with --devices or --engine.");
}

void run_devices(const Arguments& arguments) {
  const std::vector<Device> found = devices();
  std::optional<std::vector<EngineCheck>> checks;
  if (arguments.is_on("check")) checks = check_devices();
  if (arguments.is_on("json")) {
    print(devices_json(found, checks));
  } else {
    print(describe_devices(found) + (checks ? "\n" + describe_checks(*checks) : ""));
  }
  if (checks) require_passes(*checks);
}

}  // namespace

Command devices_command() {
  const Flags own{{"check", "Checking", "", "Train small networks on each engine, and compare with the reference"}};
  return {.name = "devices",
          .summary = "List the devices that can train",
          .flags = concatenate({own, output_flags()}),
          .examples = {{"What this machine has", ""}, {"Before trusting a new machine", "--check"}},
          .run = run_devices};
}

}  // namespace manyfit::cli
