// The linker's --wrap sends the module's calls here. The real cuDNN still checks every descriptor
// and builds every plan, for a described chip in place of the handle. Only running a plan is ours.
#include <algorithm>
#include <cstring>

#include "backend/cuda/nvidia/descriptor.h"
#include "rehearsal/memory.h"
#include "rehearsal/operation_graph.h"
#include "rehearsal/streams.h"

using namespace rehearsal;

// NOLINTBEGIN(*-identifier-naming,*-reserved-identifier)
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

extern "C" {
decltype(cudnnBackendCreateDescriptor) __real_cudnnBackendCreateDescriptor,
    __wrap_cudnnBackendCreateDescriptor;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor,
    __wrap_cudnnBackendDestroyDescriptor;
decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute, __wrap_cudnnBackendSetAttribute;
decltype(cudnnBackendGetAttribute) __real_cudnnBackendGetAttribute, __wrap_cudnnBackendGetAttribute;
decltype(cudnnBackendExecute) __wrap_cudnnBackendExecute;
decltype(cudnnCreate) __wrap_cudnnCreate;
decltype(cudnnDestroy) __wrap_cudnnDestroy;
decltype(cudnnSetStream) __wrap_cudnnSetStream;
}

namespace {

using residua::cuda::Descriptor;

/// Keys under which a record keeps what cuDNN has told of it, rather than what was set.
constexpr auto its_graph = CUDNN_ATTR_ENGINE_OPERATION_GRAPH;
constexpr auto its_engine = CUDNN_ATTR_ENGINECFG_ENGINE;
constexpr auto has_run = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;

std::map<cudnnBackendDescriptor_t, std::shared_ptr<Recorded>>& records() {
  static std::map<cudnnBackendDescriptor_t, std::shared_ptr<Recorded>> all;
  return all;
}

const std::shared_ptr<Recorded>& record_of(cudnnBackendDescriptor_t descriptor) {
  demand(records().contains(descriptor), "a descriptor is alive while it is used");
  return records().at(descriptor);
}

/// It is never destroyed, since cuDNN may be gone by the time that statics are.
cudnnStatus_t describe_device(cudnnBackendDescriptor_t descriptor,
                              cudnnBackendAttributeName_t name) {
  static const Descriptor* const device = [] {
    const std::string json = residua::cuda::describe_chip(chip());
    return new Descriptor(Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                              .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                   std::vector(json.c_str(), json.c_str() + json.size() + 1))
                              .finalize());
  }();
  cudnnBackendDescriptor_t raw = device->raw();
  return __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                         static_cast<void*>(&raw));
}

std::size_t size_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN || type == CUDNN_TYPE_CHAR) return 1;
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                    type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  return wide ? 8 : 4;
}

void record(Recorded& recorded, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
            std::int64_t count, const void* values) {
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto* bytes = static_cast<const std::byte*>(values);
    recorded.values[name].assign(bytes, bytes + count * size_of(type));
    return;
  }
  recorded.descriptors[name].clear();
  for (std::int64_t i = 0; i < count; ++i)
    recorded.descriptors[name].push_back(
        record_of(static_cast<const cudnnBackendDescriptor_t*>(values)[i]));
}

/// cuDNN loads a plan's kernels when it first runs, which a capture forbids and which takes memory.
cudnnStatus_t load_code(Recorded& plan) {
  if (plan.values.contains(has_run) && !control("REFUSE_CAPTURE")) return CUDNN_STATUS_SUCCESS;
  if (unless_capturing() != cudaSuccess) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  if (const auto mebibytes = control("CODE_MIB");
      mebibytes && allocate(Space::device, *mebibytes << 20) == nullptr) {
    return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  }
  plan.values[has_run] = {};
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                                  cudnnBackendDescriptor_t* descriptor) {
  const auto lock = enter();
  const cudnnStatus_t status = __real_cudnnBackendCreateDescriptor(type, descriptor);
  if (status == CUDNN_STATUS_SUCCESS)
    records()[*descriptor] = std::make_shared<Recorded>(Recorded{type});
  return status;
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  const auto lock = enter();
  records().erase(descriptor);
  return __real_cudnnBackendDestroyDescriptor(descriptor);
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, std::int64_t count,
                                              const void* values) {
  const auto lock = enter();
  record(*record_of(descriptor), name, type, count, values);
  if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS && count > 1 && control("FAIL_FUSIONS"))
    return CUDNN_STATUS_INTERNAL_ERROR;
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
    return describe_device(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH &&
      record_of(descriptor)->child(name).values.contains(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)) {
    if (const cudnnStatus_t status = describe_device(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP))
      return status;
  }
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

cudnnStatus_t __wrap_cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, std::int64_t most,
                                              std::int64_t* count, void* values) {
  const auto lock = enter();
  const cudnnStatus_t status =
      __real_cudnnBackendGetAttribute(descriptor, name, type, most, count, values);
  if (status != CUDNN_STATUS_SUCCESS || values == nullptr) return status;
  Recorded& recorded = *record_of(descriptor);
  record(recorded, name, type, std::min(most, *count), values);
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    for (const auto& configuration : recorded.descriptors[name])
      configuration->descriptors[its_graph] =
          recorded.descriptors.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  }
  return status;
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t raw_plan,
                                         cudnnBackendDescriptor_t raw_pack) {
  const auto lock = enter();
  const std::shared_ptr<Recorded> plan = record_of(raw_plan);
  const std::shared_ptr<Recorded> pack = record_of(raw_pack);
  demand(plan->one<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) == handle,
         "a plan runs on the handle that built it");
  if (const cudnnStatus_t status = load_code(*plan)) return status;

  const auto run = [=] {
    const Recorded& configuration = plan->child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    const auto notes = configuration.child(its_engine)
                           .all<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE);
    if (const auto bytes = plan->one<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) {
      auto* workspace = pack->one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
      demand(lies_in(Space::device, workspace, bytes) &&
                 reinterpret_cast<std::uintptr_t>(workspace) % 16 == 0,
             "a plan gets all of its workspace, aligned");
      // This spoils any tensor that overlaps it.
      std::memset(workspace, 0xff, bytes);
    }
    execute(configuration.child(its_graph), *pack,
            std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0);
  };
  // Long enough that the module times each plan only once.
  constexpr double milliseconds = 6;
  return enqueue_kernel(handle->stream, milliseconds, run) == cudaSuccess
             ? CUDNN_STATUS_SUCCESS
             : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}
// NOLINTEND(*-identifier-naming,*-reserved-identifier)
