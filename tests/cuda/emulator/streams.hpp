// Streams as queues that do nothing until they are waited for: the latest that a real one may run.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "tests/cuda/emulator/machine.hpp"

namespace emulator {

/// May throw a Fault, which then stays with the GPU until it is reset.
using Operation = std::function<void()>;

struct Recording {
  int gpu;
  std::thread::id thread;
  std::vector<Operation> operations{};
  bool voided = false;
};

/// Host threads take turns at the whole emulator.
std::unique_lock<std::recursive_mutex> take_turn();

/// Runs the body of one of the runtime's calls, and turns a Fault into a line on standard error and a status.
cudaError_t answer(const std::function<void()>& call);
cudaError_t take_last_error();
void require(bool condition, cudaError_t status, const char* message);

/// The calling thread's.
int& current_gpu();

cudaStream_t create_stream();
void destroy_stream(cudaStream_t stream);
void enqueue(cudaStream_t stream, Operation operation);
void wait_for(cudaStream_t stream);
void forget_fault();

/// Like any wait for the whole GPU, this is an error during any thread's capture.
void wait_for_all_streams();
/// For calls that are an error during the calling thread's capture.
void require_no_own_capture();

void begin_capture(cudaStream_t stream);
bool is_capturing(cudaStream_t stream);
Recording end_capture(cudaStream_t stream);

}  // namespace emulator
