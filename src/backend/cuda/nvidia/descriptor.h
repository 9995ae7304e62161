#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <vector>

namespace residua::cuda {

/// Throws Unsupported if cuDNN will never do what was asked, and a plain Error for other failures.
void check(cudnnStatus_t status, const char* doing);

/// Maps a C++ type to cuDNN's tag for it. A type that is not listed gives nullptr, so that using it
/// fails to compile.
template <class T>
inline constexpr auto attribute_type = nullptr;
template <>
inline constexpr auto attribute_type<std::int64_t> = CUDNN_TYPE_INT64;
template <>
inline constexpr auto attribute_type<bool> = CUDNN_TYPE_BOOLEAN;
template <>
inline constexpr auto attribute_type<float> = CUDNN_TYPE_FLOAT;
template <>
inline constexpr auto attribute_type<char> = CUDNN_TYPE_CHAR;
template <>
inline constexpr auto attribute_type<void*> = CUDNN_TYPE_VOID_PTR;
template <>
inline constexpr auto attribute_type<cudnnHandle_t> = CUDNN_TYPE_HANDLE;
template <>
inline constexpr auto attribute_type<cudnnDataType_t> = CUDNN_TYPE_DATA_TYPE;
template <>
inline constexpr auto attribute_type<cudnnConvolutionMode_t> = CUDNN_TYPE_CONVOLUTION_MODE;
template <>
inline constexpr auto attribute_type<cudnnPointwiseMode_t> = CUDNN_TYPE_POINTWISE_MODE;
template <>
inline constexpr auto attribute_type<cudnnGenStatsMode_t> = CUDNN_TYPE_GENSTATS_MODE;
template <>
inline constexpr auto attribute_type<cudnnBackendHeurMode_t> = CUDNN_TYPE_HEUR_MODE;
template <>
inline constexpr auto attribute_type<cudnnBackendNumericalNote_t> = CUDNN_TYPE_NUMERICAL_NOTE;
template <>
inline constexpr auto attribute_type<cudnnBackendBehaviorNote_t> = CUDNN_TYPE_BEHAVIOR_NOTE;

/// A descriptor of cuDNN's backend API. Copies share one cuDNN object, which keeps alive the
/// descriptors that it refers to.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  [[nodiscard]] cudnnBackendDescriptor_t raw() const { return state_->raw; }

  template <class T>
  Descriptor& set(Attribute name, const T& value) {
    return set_raw(name, attribute_type<T>, 1, static_cast<const void*>(&value));
  }
  template <class T>
  Descriptor& set(Attribute name, const std::vector<T>& values) {
    return set_raw(name, attribute_type<T>, std::ssize(values),
                   static_cast<const void*>(values.data()));
  }
  Descriptor& set(Attribute name, const Descriptor& other) { return set(name, std::vector{other}); }
  Descriptor& set(Attribute name, const std::vector<Descriptor>& others);

  Descriptor& finalize();
  /// Returns false if cuDNN does not support the descriptor, which is normal for a graph, an engine
  /// or a plan. Any other failure throws.
  [[nodiscard]] bool try_finalize();

  /// Returns up to `max_count` values of an attribute.
  template <class T>
  [[nodiscard]] std::vector<T> get(Attribute name, std::int64_t most = 1) const {
    std::vector<T> values(most);
    values.resize(get_raw(name, attribute_type<T>, most, values.data()));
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
