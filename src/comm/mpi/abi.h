// Declares as much of mpi.h as module.c uses, for the two binary interfaces that nearly every MPI
// has: MPICH's and Open MPI's. It lets the shipped modules be built where no MPI is installed.
#ifndef RESIDUA_MPI_ABI_H
#define RESIDUA_MPI_ABI_H

#ifdef __cplusplus
extern "C" {
#endif

#ifdef RESIDUA_MPICH_ABI
typedef int MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request, MPI_Errhandler;
#define MPI_COMM_WORLD 0x44000000
#define MPI_BYTE 0x4c00010d
#define MPI_FLOAT 0x4c00040a
#define MPI_DOUBLE 0x4c00080b
#define MPI_SUM 0x58000003
#define MPI_ERRORS_RETURN 0x54000001
#define MPI_IN_PLACE ((void*)-1)
#define MPI_STATUS_IGNORE ((void*)1)
#else
typedef void *MPI_Comm, *MPI_Datatype, *MPI_Op, *MPI_Request, *MPI_Errhandler;
extern char ompi_mpi_comm_world, ompi_mpi_byte, ompi_mpi_float, ompi_mpi_double, ompi_mpi_op_sum,
    ompi_mpi_errors_return;
#define MPI_COMM_WORLD (&ompi_mpi_comm_world)
#define MPI_BYTE (&ompi_mpi_byte)
#define MPI_FLOAT (&ompi_mpi_float)
#define MPI_DOUBLE (&ompi_mpi_double)
#define MPI_SUM (&ompi_mpi_op_sum)
#define MPI_ERRORS_RETURN (&ompi_mpi_errors_return)
#define MPI_IN_PLACE ((void*)1)
#define MPI_STATUS_IGNORE ((void*)0)
#endif

#define MPI_THREAD_MULTIPLE 3
#define MPI_MAX_LIBRARY_VERSION_STRING 8192

int MPI_Init_thread(int*, char***, int, int*);
int MPI_Initialized(int*);
int MPI_Query_thread(int*);
int MPI_Finalize(void);
int MPI_Abort(MPI_Comm, int);
int MPI_Get_library_version(char*, int*);
int MPI_Comm_set_errhandler(MPI_Comm, MPI_Errhandler);
int MPI_Comm_rank(MPI_Comm, int*);
int MPI_Comm_size(MPI_Comm, int*);
int MPI_Comm_dup(MPI_Comm, MPI_Comm*);
int MPI_Comm_split(MPI_Comm, int, int, MPI_Comm*);
int MPI_Comm_free(MPI_Comm*);
int MPI_Type_contiguous(int, MPI_Datatype, MPI_Datatype*);
int MPI_Type_commit(MPI_Datatype*);
int MPI_Type_free(MPI_Datatype*);
int MPI_Op_create(void (*)(void*, void*, int*, MPI_Datatype*), int, MPI_Op*);
int MPI_Op_free(MPI_Op*);
int MPI_Ibarrier(MPI_Comm, MPI_Request*);
int MPI_Allreduce(const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm);
int MPI_Bcast(void*, int, MPI_Datatype, int, MPI_Comm);
int MPI_Allgather(const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm);
int MPI_Isend(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);
int MPI_Irecv(void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);
int MPI_Test(MPI_Request*, int*, void*);
int MPI_Wait(MPI_Request*, void*);
int MPI_Cancel(MPI_Request*);

#ifdef __cplusplus
}
#endif

#endif
