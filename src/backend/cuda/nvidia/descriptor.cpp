#include "backend/cuda/nvidia/descriptor.h"

#include <algorithm>
#include <array>

#include "backend/cuda/conv_library.h"
#include "base/error.h"

namespace residua::cuda {
namespace {

bool is_unsupported(cudnnStatus_t status) {
  const auto category = CUDNN_STATUS_CATEGORY(status);
  return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
}

}  // namespace

void check(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size());
  const std::string message = fmt::format(
      "cuDNN failed while {}: {} ({}). CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr shows more.",
      doing, cudnnGetErrorString(status), reason.data());
  if (is_unsupported(status)) throw Unsupported(message);
  fail("{}", message);
}

Descriptor::State::~State() {
  if (raw != nullptr) cudnnBackendDestroyDescriptor(raw);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  check(cudnnBackendCreateDescriptor(type, &state_->raw), "creating a descriptor");
}

Descriptor& Descriptor::set(Attribute name, const std::vector<Descriptor>& others) {
  std::vector<cudnnBackendDescriptor_t> raws;
  for (const Descriptor& other : others) {
    raws.push_back(other.raw());
    state_->referenced.push_back(other.state_);
  }
  return set_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(raws),
                 static_cast<void*>(raws.data()));
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(raw()), "finalizing a descriptor");
  return *this;
}

// NOLINTNEXTLINE(*-function-const): finalizing changes cuDNN's object.
bool Descriptor::try_finalize() {
  const cudnnStatus_t status = cudnnBackendFinalize(raw());
  if (!is_unsupported(status)) check(status, "building a plan");
  return status == CUDNN_STATUS_SUCCESS;
}

std::vector<Descriptor> Descriptor::get_descriptors(Attribute name,
                                                    cudnnBackendDescriptorType_t type) const {
  std::int64_t count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    check(cudnnBackendGetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr),
          "counting engines");
  }
  // cuDNN fills in descriptors that the caller has created.
  std::vector<Descriptor> results;
  std::vector<cudnnBackendDescriptor_t> raws;
  for (std::int64_t i = 0; i < count; ++i) {
    raws.push_back(results.emplace_back(type).raw());
    results.back().state_->referenced.push_back(state_);
  }
  if (count > 0)
    count = get_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, static_cast<void*>(raws.data()));
  results.erase(results.begin() + count, results.end());
  return results;
}

Descriptor& Descriptor::set_raw(Attribute name, cudnnBackendAttributeType_t type,
                                std::int64_t count, const void* values) {
  check(cudnnBackendSetAttribute(raw(), name, type, count, values), "setting an attribute");
  return *this;
}

std::int64_t Descriptor::get_raw(Attribute name, cudnnBackendAttributeType_t type,
                                 std::int64_t max_count, void* values) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(raw(), name, type, max_count, &count, values),
        "reading an attribute");
  return std::min(count, max_count);
}

}  // namespace residua::cuda
