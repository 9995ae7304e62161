// The interface between Residua and an MPI module. It is C, so that a site can build a module with
// its own mpicc. Such modules outlive a release, so members may only be added at the end, with a
// new version number.
#ifndef RESIDUA_MPI_TABLE_H
#define RESIDUA_MPI_TABLE_H

// NOLINTBEGIN(modernize-*,readability-identifier-naming)
#ifdef __cplusplus
extern "C" {
#endif

enum { residua_mpi_version = 2, residua_mpi_note_bytes = 1024 };

/// Adds `count` 16-bit floats from `terms` to `sums`. MPI has no such type of its own.
typedef void (*ResiduaAdd16)(const void* terms, void* sums, int count);

/// Each function that returns an int gives 0 for success, unless it says otherwise. One thread
/// makes the collective calls. One other passes notes, which are messages of residua_mpi_note_bytes
/// bytes between rank 0 and another rank.
typedef struct ResiduaMpi {
  int version;
  /// Initializes MPI. `threaded` tells whether it has MPI_THREAD_MULTIPLE, which notes need.
  int (*start)(int* rank, int* size, int* threaded);
  int (*finish)(void);
  void (*abort)(int code);
  /// Returns the text of MPI_Get_library_version.
  const char* (*library)(void);

  /// Waits at a barrier, and sleeps rather than spins if that takes long.
  int (*meet)(void);
  /// All-reduces floats in place. `bytes_each` is 8, 4 or 2, and in the last case `add16` adds
  /// them.
  int (*sum)(void* values, int count, int bytes_each, ResiduaAdd16 add16);
  int (*broadcast)(void* bytes, int count);
  /// Gives every rank the bytes of all ranks, as MPI_Allgather does.
  int (*gather)(const void* own, void* all, int bytes_each);

  /// Returns 1 if the note is on its way, and 0 if the last one to that rank has not left yet.
  int (*send_note)(int rank, const void* note);
  /// Returns 1 if a note has come, and copies it to `note`. It never waits.
  int (*receive_note)(void* note);

  // A module of version 1 ends here.
  /// Makes a group of the ranks that give the same colour. Groups count from 1; 0 is all ranks.
  int (*divide)(int colour, int* group);
  /// Makes meet, sum and broadcast span `group` until the next call. A broadcast then comes from
  /// the group's member number `root`.
  void (*select)(int group, int root);
} ResiduaMpi;

const ResiduaMpi* residua_mpi(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif
