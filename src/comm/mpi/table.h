// What a Residua MPI module offers. It is C, so that a site can build one with its own mpicc.
#ifndef RESIDUA_MPI_TABLE_H
#define RESIDUA_MPI_TABLE_H

// NOLINTBEGIN(modernize-*,readability-identifier-naming)
#ifdef __cplusplus
extern "C" {
#endif

enum { residua_mpi_version = 2, residua_mpi_note_bytes = 1024 };

/// Adds `count` 16-bit numbers to `sums`.
typedef void (*ResiduaAdd16)(const void* terms, void* sums, int count);

/// Each function that returns an int gives 0 for success, unless it says otherwise. One thread
/// makes the collective calls, and one other passes notes.
typedef struct ResiduaMpi {
  int version;
  /// `threaded` tells whether notes may be passed.
  int (*start)(int* rank, int* size, int* threaded);
  int (*finish)(void);
  void (*abort)(int code);
  const char* (*library)(void);

  /// A barrier that leaves the core to others while it waits.
  int (*meet)(void);
  /// In place. `bytes_each` is 8, 4, or 2 with `add16`.
  int (*sum)(void* values, int count, int bytes_each, ResiduaAdd16 add16);
  int (*broadcast)(void* bytes, int count);
  int (*gather)(const void* own, void* all, int bytes_each);

  /// Gives 1 if the note is on its way, and 0 if the last one to that rank has not left yet.
  int (*send_note)(int rank, const void* note);
  /// Gives 1 if a note has come. Notes go only to rank 0 or from it.
  int (*receive_note)(void* note);

  // A module of version 1 ends here.
  /// Makes a group of the ranks that give the same colour. Groups count from 1; 0 is all ranks.
  int (*divide)(int colour, int* group);
  /// Until the next call, meet, sum and broadcast span that group, and the last sends from its
  /// `root`-th member.
  void (*select)(int group, int root);
} ResiduaMpi;

const ResiduaMpi* residua_mpi(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif
