#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <vector>

namespace residua::cuda {

/// Throws Unsupported if cuDNN will never do what was asked, and a plain Error for other failures.
void check(cudnnStatus_t status, const char* doing);

// These return cuDNN's tag for a C++ type. The deleted template makes any other type an error,
// where it would otherwise be converted and get the wrong tag.
template <class T>
void type_tag(T) = delete;
// NOLINTBEGIN(*-named-parameter): only the type matters.
constexpr auto type_tag(std::int64_t) { return CUDNN_TYPE_INT64; }
constexpr auto type_tag(bool) { return CUDNN_TYPE_BOOLEAN; }
constexpr auto type_tag(float) { return CUDNN_TYPE_FLOAT; }
constexpr auto type_tag(char) { return CUDNN_TYPE_CHAR; }
constexpr auto type_tag(void*) { return CUDNN_TYPE_VOID_PTR; }
constexpr auto type_tag(cudnnHandle_t) { return CUDNN_TYPE_HANDLE; }
constexpr auto type_tag(cudnnDataType_t) { return CUDNN_TYPE_DATA_TYPE; }
constexpr auto type_tag(cudnnConvolutionMode_t) { return CUDNN_TYPE_CONVOLUTION_MODE; }
constexpr auto type_tag(cudnnPointwiseMode_t) { return CUDNN_TYPE_POINTWISE_MODE; }
constexpr auto type_tag(cudnnGenStatsMode_t) { return CUDNN_TYPE_GENSTATS_MODE; }
constexpr auto type_tag(cudnnBackendHeurMode_t) { return CUDNN_TYPE_HEUR_MODE; }
constexpr auto type_tag(cudnnBackendNumericalNote_t) { return CUDNN_TYPE_NUMERICAL_NOTE; }
constexpr auto type_tag(cudnnBackendBehaviorNote_t) { return CUDNN_TYPE_BEHAVIOR_NOTE; }
// NOLINTEND(*-named-parameter)

/// A descriptor of cuDNN's backend API. Copies share one cuDNN object, which keeps alive the
/// descriptors that it refers to.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  [[nodiscard]] cudnnBackendDescriptor_t raw() const { return state_->raw; }

  template <class T>
  Descriptor& set(Attribute name, const T& value) {
    return set_raw(name, type_tag(T{}), 1, static_cast<const void*>(&value));
  }
  template <class T>
  Descriptor& set(Attribute name, const std::vector<T>& values) {
    return set_raw(name, type_tag(T{}), std::ssize(values),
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
  [[nodiscard]] std::vector<T> get(Attribute name, std::int64_t max_count = 1) const {
    std::vector<T> values(max_count);
    values.resize(get_raw(name, type_tag(T{}), max_count, values.data()));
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
    std::vector<std::shared_ptr<State>> referenced;
  };

  Descriptor& set_raw(Attribute name, cudnnBackendAttributeType_t type, std::int64_t count,
                      const void* values);
  std::int64_t get_raw(Attribute name, cudnnBackendAttributeType_t type, std::int64_t max_count,
                       void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace residua::cuda
