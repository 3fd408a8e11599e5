// The part of NCCL that is used, for the GPUs of one process, and in place of its loader.
#include <list>
#include <set>
#include <utility>

#include "lib/engine/cuda/nccl/nccl_library.hpp"
#include "tests/cuda/emulator/device_memory.hpp"
#include "tests/cuda/emulator/streams.hpp"

using emulator::require;
using manyfit::cuda::NcclLibrary;

#if __has_include(<nccl.h>)
#include <nccl.h>
static_assert(sizeof(ncclUniqueId) == sizeof(NcclLibrary::UniqueId) && ncclFloat32 == NcclLibrary::kFloat32 &&
              ncclSum == NcclLibrary::kSum && ncclSuccess == 0);
#endif

struct NcclLibrary::Communicator {
  int gpu;
  int rank;
  int ranks;
};

namespace {

/// One GPU's call within a group. Joining has no values.
struct Call {
  const NcclLibrary::Communicator* communicator;
  float* values = nullptr;
  size_t count = 0;
  cudaStream_t stream = nullptr;
};
std::optional<std::vector<Call>> group;

void add_to_group(const Call& call) {
  require(group.has_value(), cudaErrorIllegalState,
          "outside a group, the first GPU would wait for the others for ever");
  if (group) group->push_back(call);
}

void sum(const std::vector<Call>& calls) {
  for (const Call& call : calls) emulator::wait_for(call.stream);
  const emulator::DeviceAtWork at_work;
  for (size_t i = 0; i < calls[0].count; ++i) {
    float total = 0;
    for (const Call& call : calls) total += call.values[i];
    for (const Call& call : calls) call.values[i] = total;
  }
  ++emulator::activity().all_reduces;
}

int get_unique_id(NcclLibrary::UniqueId* id) {
  id->bytes.fill('m');
  return 0;
}

int init_rank(NcclLibrary::Communicator** made, int ranks, NcclLibrary::UniqueId id, int rank) {
  static std::list<NcclLibrary::Communicator> all;
  return emulator::answer([&] {
    require(id.bytes.back() == 'm' && rank < ranks, cudaErrorInvalidValue, "the id or the rank is not a valid one");
    add_to_group({* made = &all.emplace_back(NcclLibrary::Communicator{emulator::current_gpu(), rank, ranks})});
  });
}

int group_start() {
  return emulator::answer([] { group.emplace(); });
}

int group_end() {
  return emulator::answer([] {
    emulator::set_current_gpu(emulator::current_gpu());  // NCCL visits each GPU, and comes back in this way
    const std::vector<Call> calls = std::exchange(group, std::nullopt).value_or(std::vector<Call>());
    std::set<int> gpus;
    std::set<int> ranks;
    for (const Call& call : calls) {
      // Like NCCL itself, it answers these with a status alone.
      require(gpus.insert(call.communicator->gpu).second && call.communicator->ranks == std::ssize(calls),
              cudaErrorInvalidDevice, "");
      require(ranks.insert(call.communicator->rank).second && call.count == calls[0].count, cudaErrorInvalidValue,
              "each rank must call once, with the same count");
    }
    if (!calls.empty() && calls[0].count > 0) sum(calls);
  });
}

int all_reduce(const void* from, void* to, size_t count, int type, int operation,
               NcclLibrary::Communicator* communicator, cudaStream_t stream) {
  return emulator::answer([&] {
    require(from == to && type == NcclLibrary::kFloat32 && operation == NcclLibrary::kSum, cudaErrorNotSupported,
            "only sums of floats in place are emulated");
    require(emulator::on_device(communicator->gpu, to, count * sizeof(float)), cudaErrorInvalidValue,
            "the values are not on the communicator's GPU");
    emulator::enqueue(stream, [] {});  // which checks whose stream it is
    add_to_group({communicator, static_cast<float*>(to), count, stream});
  });
}

const char* error_string(int status) { return cudaGetErrorString(static_cast<cudaError_t>(status)); }

}  // namespace

const NcclLibrary* manyfit::cuda::nccl_library() {
  static const NcclLibrary library{get_unique_id, init_rank, group_start, group_end, all_reduce, error_string};
  return emulator::machine().has_nccl ? &library : nullptr;
}
