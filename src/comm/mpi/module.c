// Residua's MPI module. To build it for a site's own MPI:
//   mpicc -shared -fPIC -O2 module.c -o libresidua-mpi.so
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "table.h"

#if defined(RESIDUA_MPICH_ABI) || defined(RESIDUA_OPENMPI_ABI)
#include "abi.h"
#else
#include <mpi.h>
#endif

// A buffer for one note to or from one rank, and the request that may be using it.
typedef struct {
  MPI_Request request;
  int pending;
  char note[residua_mpi_note_bytes];
} NoteSlot;

enum { max_groups = 16 };

static MPI_Comm groups[max_groups];
static int group_count;
static int current_group;
static int current_root;
// Notes have a communicator of their own, because they travel on another thread.
static MPI_Comm notes;
static MPI_Datatype halves;
static MPI_Op sum_of_halves;
static ResiduaAdd16 current_add16;
static NoteSlot* inboxes;
static NoteSlot* outboxes;
static int ranks;
// A program that started MPI itself, as one with mpi4py does, also ends it.
static int was_started;
// Ranks 0 to senders - 1 may send notes here. They are polled in turn, so that none is starved.
static int senders;
static int next_sender;

static void add_halves(void* terms, void* sums, int* count, MPI_Datatype* type) {
  (void)type;
  current_add16(terms, sums, *count);
}

static int start(int* rank, int* size, int* threaded) {
  int provided = 0;
  if (MPI_Initialized(&was_started) ||
      (was_started ? MPI_Query_thread(&provided)
                   : MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided)) ||
      MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN) ||
      MPI_Comm_rank(MPI_COMM_WORLD, rank) || MPI_Comm_size(MPI_COMM_WORLD, size) ||
      MPI_Comm_dup(MPI_COMM_WORLD, &notes) || MPI_Type_contiguous(2, MPI_BYTE, &halves) ||
      MPI_Type_commit(&halves) || MPI_Op_create(add_halves, 1, &sum_of_halves)) {
    return 1;
  }
  *threaded = provided == MPI_THREAD_MULTIPLE;
  ranks = *size;
  groups[group_count++] = MPI_COMM_WORLD;
  outboxes = (NoteSlot*)calloc((size_t)ranks, sizeof(NoteSlot));
  senders = *rank == 0 ? ranks : 1;
  inboxes = (NoteSlot*)calloc((size_t)senders, sizeof(NoteSlot));
  return outboxes == NULL || inboxes == NULL;
}

static int finish(void) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (outboxes[rank].pending) MPI_Wait(&outboxes[rank].request, MPI_STATUS_IGNORE);
  }
  for (int rank = 0; rank < senders; ++rank) {
    if (!inboxes[rank].pending) continue;
    MPI_Cancel(&inboxes[rank].request);
    MPI_Wait(&inboxes[rank].request, MPI_STATUS_IGNORE);
  }
  MPI_Op_free(&sum_of_halves);
  MPI_Type_free(&halves);
  MPI_Comm_free(&notes);
  while (group_count > 1) MPI_Comm_free(&groups[--group_count]);
  return was_started ? 0 : MPI_Finalize();
}

static void abort_job(int code) { MPI_Abort(MPI_COMM_WORLD, code); }

static const char* library(void) {
  static char text[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(text, &length);
  return text;
}

static int meet(void) {
  MPI_Request request;
  int status = MPI_Ibarrier(groups[current_group], &request);
  for (long tries = 0; status == 0; ++tries) {
    int done = 0;
    status = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done) break;
    // Ranks mostly arrive together. The longer one has waited, the less a pause matters.
    if (tries > 200) {
      const struct timespec pause = {0, tries < 5000 ? 100 * tries : 500000};
      nanosleep(&pause, NULL);
    }
  }
  return status;
}

static int sum(void* values, int count, int bytes_each, ResiduaAdd16 add16) {
  current_add16 = add16;
  if (bytes_each == 2) {
    return MPI_Allreduce(MPI_IN_PLACE, values, count, halves, sum_of_halves, groups[current_group]);
  }
  return MPI_Allreduce(MPI_IN_PLACE, values, count, bytes_each == 8 ? MPI_DOUBLE : MPI_FLOAT,
                       MPI_SUM, groups[current_group]);
}

static int broadcast(void* bytes, int count) {
  return MPI_Bcast(bytes, count, MPI_BYTE, current_root, groups[current_group]);
}

static int gather(const void* own, void* all, int bytes_each) {
  return MPI_Allgather(own, bytes_each, MPI_BYTE, all, bytes_each, MPI_BYTE, MPI_COMM_WORLD);
}

static int is_complete(NoteSlot* slot) {
  int done = !slot->pending;
  if (!done && MPI_Test(&slot->request, &done, MPI_STATUS_IGNORE)) return 0;
  slot->pending = !done;
  return done;
}

static int send_note(int rank, const void* note) {
  NoteSlot* slot = &outboxes[rank];
  if (!is_complete(slot)) return 0;
  memcpy(slot->note, note, sizeof slot->note);
  slot->pending =
      !MPI_Isend(slot->note, sizeof slot->note, MPI_BYTE, rank, 0, notes, &slot->request);
  return slot->pending;
}

// Each sender has a receive of its own. With MPI_ANY_SOURCE, MPICH over UCX loses notes if some
// senders are on this host and some on others.
static int receive_note(void* note) {
  for (int tries = 0; tries < senders; ++tries) {
    const int rank = next_sender;
    next_sender = (next_sender + 1) % senders;
    NoteSlot* slot = &inboxes[rank];
    if (!slot->pending)
      slot->pending =
          !MPI_Irecv(slot->note, sizeof slot->note, MPI_BYTE, rank, 0, notes, &slot->request);
    if (!slot->pending || !is_complete(slot)) continue;
    memcpy(note, slot->note, sizeof slot->note);
    return 1;
  }
  return 0;
}

static int divide(int colour, int* group) {
  if (group_count == max_groups) return 1;
  *group = group_count++;
  return MPI_Comm_split(MPI_COMM_WORLD, colour, 0, &groups[*group]);
}

static void select_group(int group, int root) {
  current_group = group;
  current_root = root;
}

const ResiduaMpi* residua_mpi(void) {
  static const ResiduaMpi table = {
      residua_mpi_version, start,  finish,    abort_job,    library, meet,        sum,
      broadcast,           gather, send_note, receive_note, divide,  select_group};
  return &table;
}
