#include "tests/cuda/emulator/streams.hpp"

#include <cstdio>
#include <map>
#include <memory>
#include <utility>

#include "tests/cuda/emulator/device_memory.hpp"

namespace emulator {
namespace {

struct Stream {
  int gpu;
  std::vector<Operation> queue{};
  std::optional<Recording> capture{};
};

std::map<const void*, std::unique_ptr<Stream>> streams;
std::map<int, Fault> faults;  ///< by GPU
thread_local cudaError_t last_error = cudaSuccess;

Stream& find(cudaStream_t handle) {
  require(streams.contains(handle), cudaErrorInvalidResourceHandle, "the stream is unknown, or is the legacy one");
  return *streams[handle];
}

void require_healthy(int gpu) {
  if (faults.contains(gpu)) throw Fault(faults.at(gpu));
}

void forbid_capture(Stream& stream) {
  if (!stream.capture) return;
  stream.capture->voided = true;
  throw Fault{cudaErrorStreamCaptureUnsupported, "a call that waits or allocates comes during a capture"};
}

void drain(Stream& stream) {
  const std::vector<Operation> queue = std::exchange(stream.queue, {});
  if (queue.empty() || faults.contains(stream.gpu)) return;
  const DeviceAtWork at_work;
  try {
    for (const Operation& operation : queue) operation();
  } catch (const Fault& fault) {
    faults.emplace(stream.gpu, fault);
  }
}

}  // namespace

std::unique_lock<std::recursive_mutex> take_turn() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

cudaError_t answer(const std::function<void()>& call) {
  const auto turn = take_turn();
  try {
    start_driver();
    call();
    return cudaSuccess;
  } catch (const Fault& fault) {
    if (!fault.message.empty()) std::fprintf(stderr, "emulator: %s\n", fault.message.c_str());
    return last_error = fault.status;
  }
}

cudaError_t take_last_error() { return std::exchange(last_error, cudaSuccess); }

void require(bool condition, cudaError_t status, const char* message) {
  if (!condition) throw Fault{status, message};
}

cudaStream_t create_stream() {
  auto stream = std::make_unique<Stream>(Stream{current_gpu()});
  auto* handle = reinterpret_cast<cudaStream_t>(stream.get());
  streams[handle] = std::move(stream);
  return handle;
}

void destroy_stream(cudaStream_t stream) {
  current_gpu();
  drain(find(stream));
  streams.erase(stream);
}

void enqueue(cudaStream_t stream, Operation operation) {
  Stream& found = find(stream);
  require(found.gpu == current_gpu(), cudaErrorInvalidResourceHandle, "the stream is not the selected GPU's");
  require_healthy(found.gpu);
  require(!found.capture || !found.capture->voided, cudaErrorStreamCaptureInvalidated, "the capture has been voided");
  (found.capture ? found.capture->operations : found.queue).push_back(std::move(operation));
}

void wait_for(cudaStream_t stream) {
  Stream& found = find(stream);
  forbid_capture(found);
  require_no_capture();
  ++activity().waits;
  drain(found);
  require_healthy(found.gpu);
}

void forget_fault() { faults.erase(current_gpu()); }

void wait_for_device() {
  for (const auto& [handle, stream] : streams) {
    if (stream->gpu != current_gpu()) continue;
    forbid_capture(*stream);
    drain(*stream);
  }
}

void wait_for_all_streams() {
  require_no_capture();
  for (const auto& [handle, stream] : streams) drain(*stream);
}

void require_no_capture() {
  current_gpu();
  for (const auto& [handle, stream] : streams) {
    if (!stream->capture) continue;
    const bool own = stream->capture->thread == std::this_thread::get_id();
    const bool heeded =
        capture_mode() == cudaStreamCaptureModeGlobal || (own && capture_mode() == cudaStreamCaptureModeThreadLocal);
    if (stream->capture->mode == cudaStreamCaptureModeGlobal ? heeded : own) forbid_capture(*stream);
  }
}

cudaStreamCaptureMode& capture_mode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

void begin_capture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  require(stream != nullptr, cudaErrorStreamCaptureUnsupported, "the legacy stream cannot be captured");
  require(!is_capturing(stream), cudaErrorIllegalState, "the stream is being captured already");
  find(stream).capture = Recording{find(stream).gpu, std::this_thread::get_id(), mode};
}

bool is_capturing(cudaStream_t stream) { return find(stream).capture.has_value(); }

Recording end_capture(cudaStream_t stream) {
  require(is_capturing(stream), cudaErrorIllegalState, "the stream is not being captured");
  Recording recording = *std::exchange(find(stream).capture, std::nullopt);
  require(!recording.voided, cudaErrorStreamCaptureInvalidated, "an earlier error voided the capture");
  return recording;
}

}  // namespace emulator
