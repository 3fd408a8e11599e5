// The plug-in's source, compiled with a stand-in for mpi.h, so that building needs no MPI. It serves the two binary
// interfaces that have kept still for years: Open MPI's, and that of MPICH and its relatives. Only mpi_library.cpp may
// include it.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>

#include <dlfcn.h>

// NOLINTBEGIN(readability-identifier-naming): MPI's names
namespace manyfit::mpi {

/// Open MPI's handles are pointers and MPICH's are ints. On the processors that we build for, both pass as this.
using Handle = intptr_t;
using MPI_Comm = Handle;
using MPI_Request = Handle;
using MPI_Status = std::array<int64_t, 8>;  // room for either's

constexpr int MPI_THREAD_SERIALIZED = 2;
constexpr int MPI_THREAD_MULTIPLE = 3;
constexpr int MPI_MAX_ERROR_STRING = 1024;  // room for either's
inline Handle MPI_COMM_WORLD, MPI_BYTE, MPI_ERRORS_RETURN;

inline void* library = nullptr;

// A function needs no prototype: its parameters have the types of the arguments that it is called with.
#define MANYFIT_FROM_LIBRARY(name)                                                                \
  template <class... Arguments>                                                                   \
  int name(Arguments... arguments) {                                                              \
    static const auto kFunction = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, #name)); \
    return kFunction(arguments...);                                                               \
  }

MANYFIT_FROM_LIBRARY(MPI_Abort)
MANYFIT_FROM_LIBRARY(MPI_Allgather)
MANYFIT_FROM_LIBRARY(MPI_Alltoall)
MANYFIT_FROM_LIBRARY(MPI_Barrier)
MANYFIT_FROM_LIBRARY(MPI_Bcast)
MANYFIT_FROM_LIBRARY(MPI_Comm_dup)
MANYFIT_FROM_LIBRARY(MPI_Comm_rank)
MANYFIT_FROM_LIBRARY(MPI_Comm_set_errhandler)
MANYFIT_FROM_LIBRARY(MPI_Comm_size)
MANYFIT_FROM_LIBRARY(MPI_Error_string)
MANYFIT_FROM_LIBRARY(MPI_Finalize)
MANYFIT_FROM_LIBRARY(MPI_Finalized)
MANYFIT_FROM_LIBRARY(MPI_Init_thread)
MANYFIT_FROM_LIBRARY(MPI_Initialized)
MANYFIT_FROM_LIBRARY(MPI_Iprobe)
MANYFIT_FROM_LIBRARY(MPI_Isend)
MANYFIT_FROM_LIBRARY(MPI_Query_thread)
MANYFIT_FROM_LIBRARY(MPI_Recv)
MANYFIT_FROM_LIBRARY(MPI_Request_free)

inline void bind_to(void* opened) {
  library = opened;
  const auto handle = [&](const char* of_open_mpi, Handle of_mpich) {
    void* address = dlsym(library, of_open_mpi);
    // A program that is linked to Open MPI has its own copy of the object, and the library uses that.
    return address != nullptr ? reinterpret_cast<Handle>(dlsym(RTLD_DEFAULT, of_open_mpi)) : of_mpich;
  };
  MPI_COMM_WORLD = handle("ompi_mpi_comm_world", 0x44000000);
  MPI_BYTE = handle("ompi_mpi_byte", 0x4c00010d);
  MPI_ERRORS_RETURN = handle("ompi_mpi_errors_return", 0x54000001);
}

#define MANYFIT_WITHOUT_MPI_H
#include "lib/devices/manyfit_mpi.c"  // NOLINT(bugprone-suspicious-include)

}  // namespace manyfit::mpi
// NOLINTEND(readability-identifier-naming)
