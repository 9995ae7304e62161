#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <vector>

namespace residua::cuda {

void check(cudnnStatus_t status, const char* doing);

template <class T>
constexpr cudnnBackendAttributeType_t attribute_type() {
  if constexpr (std::is_same_v<T, std::int64_t>)
    return CUDNN_TYPE_INT64;
  else if constexpr (std::is_same_v<T, bool>)
    return CUDNN_TYPE_BOOLEAN;
  else if constexpr (std::is_same_v<T, float>)
    return CUDNN_TYPE_FLOAT;
  else if constexpr (std::is_same_v<T, char>)
    return CUDNN_TYPE_CHAR;
  else if constexpr (std::is_same_v<T, void*>)
    return CUDNN_TYPE_VOID_PTR;
  else if constexpr (std::is_same_v<T, cudnnHandle_t>)
    return CUDNN_TYPE_HANDLE;
  else if constexpr (std::is_same_v<T, cudnnDataType_t>)
    return CUDNN_TYPE_DATA_TYPE;
  else if constexpr (std::is_same_v<T, cudnnConvolutionMode_t>)
    return CUDNN_TYPE_CONVOLUTION_MODE;
  else if constexpr (std::is_same_v<T, cudnnPointwiseMode_t>)
    return CUDNN_TYPE_POINTWISE_MODE;
  else if constexpr (std::is_same_v<T, cudnnGenStatsMode_t>)
    return CUDNN_TYPE_GENSTATS_MODE;
  else if constexpr (std::is_same_v<T, cudnnBackendHeurMode_t>)
    return CUDNN_TYPE_HEUR_MODE;
  else if constexpr (std::is_same_v<T, cudnnBackendNumericalNote_t>)
    return CUDNN_TYPE_NUMERICAL_NOTE;
  else {
    static_assert(std::is_same_v<T, cudnnBackendBehaviorNote_t>);
    return CUDNN_TYPE_BEHAVIOR_NOTE;
  }
}

/// A descriptor of cuDNN's backend API. Copies share it, and it keeps those that it names alive.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  [[nodiscard]] cudnnBackendDescriptor_t raw() const { return state_->raw; }

  template <class T>
  Descriptor& set(Attribute name, const T& value) {
    return set_raw(name, attribute_type<T>(), 1, &value);
  }
  template <class T>
  Descriptor& set(Attribute name, const std::vector<T>& values) {
    return set_raw(name, attribute_type<T>(), std::ssize(values), values.data());
  }
  Descriptor& set(Attribute name, const Descriptor& other) { return set(name, std::vector{other}); }
  Descriptor& set(Attribute name, const std::vector<Descriptor>& others);

  Descriptor& finalize();
  /// False where cuDNN declines, which for a graph, an engine or a plan is no error.
  [[nodiscard]] bool try_finalize();

  /// Up to `most` values.
  template <class T>
  [[nodiscard]] std::vector<T> get(Attribute name, std::int64_t most = 1) const {
    std::vector<T> values(most);
    values.resize(get_raw(name, attribute_type<T>(), most, values.data()));
    return values;
  }
  [[nodiscard]] std::vector<Descriptor> get_descriptors(Attribute name,
                                                        cudnnBackendDescriptorType_t type) const;

 private:
  struct State {
    State() = default;
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State();

    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<std::shared_ptr<State>> named;
  };

  Descriptor& set_raw(Attribute name, cudnnBackendAttributeType_t type, std::int64_t count,
                      const void* values);
  std::int64_t get_raw(Attribute name, cudnnBackendAttributeType_t type, std::int64_t most,
                       void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace residua::cuda
