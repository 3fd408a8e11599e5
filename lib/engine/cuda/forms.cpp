#include "lib/engine/cuda/forms.hpp"

#include <cstdlib>

#include "lib/core/fail.hpp"
#include "lib/engine/cuda/resident/resident_engine.hpp"
#include "lib/engine/cuda/runtime/selection.hpp"
#include "lib/engine/cuda/sliced/sliced_engine.hpp"

namespace manyfit::cuda {
namespace {

/// The built-in kernels know one optimizer's settings for a member, and its latest weights.
bool suits_built_in(const Workload& workload) {
  return has_fused_kernels(workload.network) && !workload.averages && !workload.has_groups;
}

bool prefers_generated() {
  const char* wish = std::getenv("MANYFIT_DETAIL_GPU_KERNELS");
  if (wish == nullptr || *wish == 0) return false;
  return find_choice("MANYFIT_DETAIL_GPU_KERNELS", wish, kNames<"built-in", "generated">) == 1;
}

Verdict built_in_form(const Device& device, const Workload& workload) {
  constexpr size_t kLongStep = 8'000'000;
  const auto& [network, batch_size] = std::tie(workload.network, workload.batch_size);
  const bool can_stay = in_resident_scope(network) && resident_obstacle(network, batch_size, device).empty();
  const std::string obstacle = sliced_obstacle(network, device);
  const bool is_long = 3 * network.parameters() * batch_size > kLongStep;
  if (can_stay && (!obstacle.empty() || !(is_long || resident_is_cramped(network, batch_size, device))))
    return {Form::resident, "a member fits in a block's shared memory"};
  if (obstacle.empty()) return {Form::sliced, "a slice of a member's batch fits in a block's shared memory"};
  return {Form::stacked, obstacle};
}

Verdict generated_form(const Device& device, generated::Policy policy, const Workload& workload) {
  const Network& network = workload.network;
  // A stack chooses before it has seen a graph. Each that comes is then weighed by the engine.
  if (!network.has_loss() && network.outputs() == 0) {
    if (compiler_problem().empty()) return {Form::generated, "kernels can be generated for its programs"};
    return {Form::stacked, "NVRTC is missing", "Using the stacked engine, which may be slower. " + compiler_problem()};
  }
  const Selection selection(device);
  const auto [plan, module, reason, warning] =
      generated::compile_program(network, generated::first_demand(workload), device, policy);
  if (!module) return {Form::stacked, reason, warning};
  return {Form::generated,
          plan->is_resident ? "kernels generated for its program keep a member on chip"
                            : "kernels generated for its program keep a slice of a member's rows on chip",
          "", module};
}

}  // namespace

Verdict choose_form(const Device& device, generated::Policy policy, const Workload& workload) {
  if (workload.in_shards) return {Form::stacked, "the fused engine takes only whole batches"};
  if (!suits_built_in(workload) || prefers_generated()) return generated_form(device, policy, workload);

  // Built-in kernels need no compilation. A layer too wide for them is one for cuBLAS.
  const Verdict verdict = built_in_form(device, workload);
  if (!policy.weighs && verdict.form == Form::stacked && in_resident_scope(workload.network)) {
    refuse("The fused engine cannot run this network on {}: {}. Use ⟦engine=auto⟧ or stacked.", device.name(),
           verdict.reason);
  }
  return verdict;
}

Form form_for(Form chosen, const Workload& workload, const Device& device) {
  if (chosen == Form::generated || chosen == Form::stacked) return chosen;
  if (!suits_built_in(workload)) return Form::stacked;
  if (chosen == Form::resident && in_resident_scope(workload.network)) return chosen;
  return sliced_obstacle(workload.network, device).empty() ? Form::sliced : Form::stacked;
}

}  // namespace manyfit::cuda
