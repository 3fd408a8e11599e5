// What all users of CUDA in a process share: the driver's start, the GPUs' contexts, and each thread's current one.
#pragma once

namespace emulator {

/// For every call. Throws a Fault in a process that was forked after the first.
void start_driver();

/// That of the calling thread's context. As in the runtime, a thread that has none gets GPU 0's, which starts that GPU.
int current_gpu();
/// As cudaSetDevice: starts the GPU, and replaces the thread's context.
void set_current_gpu(int gpu);

/// These two start nothing. A thread without a context is bound to -1.
int bound_gpu();
bool has_context(int gpu);

}  // namespace emulator
