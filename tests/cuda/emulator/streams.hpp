// Streams as queues that do nothing until they are waited for: the latest that a real one may run.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "tests/cuda/emulator/machine.hpp"
#include "tests/cuda/emulator/process.hpp"

namespace emulator {

/// May throw a Fault, which then stays with the GPU until it is reset.
using Operation = std::function<void()>;

struct Recording {
  int gpu;
  std::thread::id thread;
  cudaStreamCaptureMode mode;
  std::vector<Operation> operations{};
  bool voided = false;
};

/// Host threads take turns at the whole emulator.
std::unique_lock<std::recursive_mutex> take_turn();

/// Runs the body of one of the runtime's calls, and turns a Fault into a line on standard error and a status.
cudaError_t answer(const std::function<void()>& call);
cudaError_t take_last_error();
void require(bool condition, cudaError_t status, const char* message);

cudaStream_t create_stream();
void destroy_stream(cudaStream_t stream);
void enqueue(cudaStream_t stream, Operation operation);
void wait_for(cudaStream_t stream);
void forget_fault();

/// As cudaDeviceSynchronize, which is an error during any thread's capture on this GPU, and voids it.
void wait_for_device();
/// As cudaFree: a call that is unsafe, and waits for all that is not being captured.
void wait_for_all_streams();
/// For calls that CUDA counts as unsafe. They void a capture in the global mode, as PyTorch's are, unless the calling
/// thread has left that mode. Stricter than CUDA, they also void the thread's own in the thread-local mode.
void require_no_capture();
/// The calling thread's.
cudaStreamCaptureMode& capture_mode();

void begin_capture(cudaStream_t stream, cudaStreamCaptureMode mode);
bool is_capturing(cudaStream_t stream);
Recording end_capture(cudaStream_t stream);

}  // namespace emulator
