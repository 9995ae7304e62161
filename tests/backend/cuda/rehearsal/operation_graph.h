// Computes what a cuDNN graph means, as cuDNN's documents define it. It knows only the attributes
// that the module has set and nothing of the module's own types, so it can disagree with the
// module.
#pragma once

#include <cudnn_graph.h>

#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "rehearsal/controls.h"

namespace rehearsal {

/// A copy of what has been set on one of cuDNN's descriptors.
struct Recorded {
  using Attribute = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t type;
  std::map<Attribute, std::vector<std::byte>> values = {};
  std::map<Attribute, std::vector<std::shared_ptr<Recorded>>> descriptors = {};

  template <class T>
  [[nodiscard]] std::vector<T> all(Attribute name) const {
    demand(values.contains(name), "an attribute that cuDNN needs is set");
    const std::vector<std::byte>& bytes = values.at(name);
    std::vector<T> items(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(items.data()), bytes.data(), bytes.size());
    return items;
  }

  template <class T>
  [[nodiscard]] T one(Attribute name) const {
    return all<T>(name).at(0);
  }

  [[nodiscard]] const Recorded& child(Attribute name) const {
    demand(descriptors.contains(name), "a descriptor that cuDNN needs is set");
    return *descriptors.at(name).at(0);
  }
};

/// Runs the operations of `graph` on the tensors that the variant pack names. On tensor cores, fp32
/// operands of a convolution are rounded to tf32.
void execute(const Recorded& graph, const Recorded& variant_pack, bool tensor_cores);

}  // namespace rehearsal
