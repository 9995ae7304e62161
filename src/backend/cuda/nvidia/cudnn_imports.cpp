// Defines the functions of cuDNN that the module calls, by passing each on to the library that
// cudnn_library() has loaded. So the module loads where cuDNN is missing, and a wheel that holds it
// needs nothing from outside. The rehearsal leaves this file out, and links its own.
#include <cudnn_graph.h>

#include "backend/cuda/nvidia/libraries.h"

// NOLINTBEGIN(*-macro-parentheses): the arguments are parts of a declaration.
#define RESIDUA_PASS_ON(Result, name, parameters, arguments)          \
  Result name parameters {                                            \
    static const auto theirs = reinterpret_cast<decltype(&name)>(     \
        residua::find_symbol(residua::cuda::cudnn_library(), #name)); \
    return theirs arguments;                                          \
  }                                                                   \
  asm(".hidden " #name)
// NOLINTEND(*-macro-parentheses)

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name): cuDNN's names are not in our style.
RESIDUA_PASS_ON(size_t, cudnnGetVersion, (), ());
RESIDUA_PASS_ON(size_t, cudnnGetCudartVersion, (), ());
RESIDUA_PASS_ON(const char*, cudnnGetErrorString, (cudnnStatus_t status), (status));
RESIDUA_PASS_ON(void, cudnnGetLastErrorString, (char* text, size_t size), (text, size));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnCreate, (cudnnHandle_t * handle), (handle));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnDestroy, (cudnnHandle_t handle), (handle));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnSetStream, (cudnnHandle_t handle, cudaStream_t stream),
                (handle, stream));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnBackendCreateDescriptor,
                (cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor),
                (type, descriptor));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnBackendDestroyDescriptor, (cudnnBackendDescriptor_t descriptor),
                (descriptor));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnBackendFinalize, (cudnnBackendDescriptor_t descriptor),
                (descriptor));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnBackendSetAttribute,
                (cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                 cudnnBackendAttributeType_t type, int64_t count, const void* values),
                (descriptor, name, type, count, values));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnBackendGetAttribute,
                (cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                 cudnnBackendAttributeType_t type, int64_t most, int64_t* count, void* values),
                (descriptor, name, type, most, count, values));
RESIDUA_PASS_ON(cudnnStatus_t, cudnnBackendExecute,
                (cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                 cudnnBackendDescriptor_t operands),
                (handle, plan, operands));
// NOLINTEND(*-inconsistent-declaration-parameter-name)
