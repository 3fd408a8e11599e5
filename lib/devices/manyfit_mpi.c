// Every MPI call that manyfit makes. It has them built in for Open MPI and for MPICH's relatives. For any other MPI,
// compile this file as a plug-in:
//
//   mpicc -shared -fPIC manyfit_mpi.c -o manyfit_mpi.so
//   export MANYFIT_MPI=$PWD/manyfit_mpi.so
#ifndef MANYFIT_WITHOUT_MPI_H
#include <mpi.h>
#include <stdio.h>
#endif

#define MANYFIT_MPI_VERSION 1

/// The version stays first. A function returns MPI's error code, which is 0 for success, and counts are of bytes.
struct MpiCalls {
  int version;
  int (*is_initialized)(int* answer);
  int (*initialize)(int for_threads);
  /// Makes the communicators for all below. `has_threads` says whether several threads may call at once.
  int (*connect)(int* rank, int* size, int* has_threads);
  int (*finalize)(void);
  int (*abort)(int status);
  void (*explain)(int error, char* text, int room);

  int (*broadcast)(void* bytes, int count, int root);
  int (*all_gather)(const void* own, void* all, int count);
  int (*all_to_all)(const void* own, void* received, int count);
  /// It matches no other collective, so a rank may wait here while others are in one.
  int (*barrier)(void);

  /// Returns at once. The bytes must last until they are received.
  int (*send)(const void* bytes, int count, int rank, int tag);
  int (*probe)(int rank, int tag, int* found);
  int (*receive)(void* bytes, int count, int rank, int tag);
};

// Copies of MPI_COMM_WORLD, so that the program's own messages never meet these.
static MPI_Comm for_work;
static MPI_Comm for_barriers;

static int call_is_initialized(int* answer) { return MPI_Initialized(answer); }

static int call_initialize(int for_threads) {
  int provided = 0;
  return MPI_Init_thread(NULL, NULL, for_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &provided);
}

static int call_connect(int* rank, int* size, int* has_threads) {
  int provided = 0;
  int error = MPI_Comm_dup(MPI_COMM_WORLD, &for_work);
  if (!error) error = MPI_Comm_set_errhandler(for_work, MPI_ERRORS_RETURN);
  if (!error) error = MPI_Comm_dup(for_work, &for_barriers);
  if (!error) error = MPI_Comm_rank(for_work, rank);
  if (!error) error = MPI_Comm_size(for_work, size);
  if (!error) error = MPI_Query_thread(&provided);
  *has_threads = provided == MPI_THREAD_MULTIPLE;
  return error;
}

static int call_finalize(void) {
  int already = 0;
  const int error = MPI_Finalized(&already);
  return error || already ? error : MPI_Finalize();
}

static int call_abort(int status) { return MPI_Abort(MPI_COMM_WORLD, status); }

static void call_explain(int error, char* text, int room) {
  char whole[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(error, whole, &length);
  snprintf(text, room, "%s", whole);
}

static int call_broadcast(void* bytes, int count, int root) {
  return MPI_Bcast(bytes, count, MPI_BYTE, root, for_work);
}

static int call_all_gather(const void* own, void* all, int count) {
  return MPI_Allgather(own, count, MPI_BYTE, all, count, MPI_BYTE, for_work);
}

static int call_all_to_all(const void* own, void* received, int count) {
  return MPI_Alltoall(own, count, MPI_BYTE, received, count, MPI_BYTE, for_work);
}

static int call_barrier(void) { return MPI_Barrier(for_barriers); }

static int call_send(const void* bytes, int count, int rank, int tag) {
  MPI_Request request;
  const int error = MPI_Isend(bytes, count, MPI_BYTE, rank, tag, for_work, &request);
  return error ? error : MPI_Request_free(&request);
}

static int call_probe(int rank, int tag, int* found) {
  MPI_Status status;
  return MPI_Iprobe(rank, tag, for_work, found, &status);
}

static int call_receive(void* bytes, int count, int rank, int tag) {
  MPI_Status status;
  return MPI_Recv(bytes, count, MPI_BYTE, rank, tag, for_work, &status);
}

const struct MpiCalls* manyfit_mpi_calls(void) {
  static const struct MpiCalls kCalls = {
      MANYFIT_MPI_VERSION, call_is_initialized, call_initialize, call_connect, call_finalize, call_abort, call_explain,
      call_broadcast,      call_all_gather,     call_all_to_all, call_barrier, call_send,     call_probe, call_receive,
  };
  return &kCalls;
}
