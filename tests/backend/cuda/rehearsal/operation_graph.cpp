#include "rehearsal/operation_graph.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/elements.h"
#include "rehearsal/memory.h"

namespace rehearsal {
namespace {

using residua::DType;
using Attribute = Recorded::Attribute;

/// A tensor's values with the channels last, whatever its strides in memory.
struct Dense {
  Index n, c, h, w;
  std::vector<float> values = std::vector<float>(n * c * h * w);

  [[nodiscard]] float* pixel(Index image, Index row, Index column) {
    return &values[((image * h + row) * w + column) * c];
  }
  /// Element `i` of a tensor of the full size, against which one value for each channel broadcasts.
  [[nodiscard]] float at(Index i) const { return values[i % std::ssize(values)]; }
};

Dense zeros_like(const Recorded& tensor) {
  const auto sizes = tensor.all<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS);
  return {sizes.at(0), sizes.at(1), sizes.at(2), sizes.at(3)};
}

DType type_of(const Recorded& tensor) {
  const auto type = tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  if (type == CUDNN_DATA_HALF) return DType::f16;
  if (type == CUDNN_DATA_BFLOAT16) return DType::bf16;
  demand(type == CUDNN_DATA_FLOAT, "a tensor holds floats of 16 or 32 bits");
  return DType::f32;
}

void round_to_tf32(Dense& tensor) {
  for (float& value : tensor.values)
    value = std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & ~0x1fffU);
}

struct ConvolutionNames {
  Attribute geometry, x, w, y, alpha, beta;
  /// One of `x`, `w` and `y`.
  Attribute result;
};

const std::map<cudnnBackendDescriptorType_t, ConvolutionNames>& convolutions() {
  static const std::map<cudnnBackendDescriptorType_t, ConvolutionNames> names{
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW}}};
  return names;
}

/// Calls `meet(inputs, taps, output)` wherever the `w.c` taps of one filter at one offset meet the
/// inputs of their group and one output.
template <class Meet>
void for_each_meeting(const Recorded& geometry, Dense& x, Dense& w, Dense& y, const Meet& meet) {
  const auto stride = geometry.all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const auto pad = geometry.all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const auto dilation = geometry.all<std::int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const bool flipped =
      geometry.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
  const Index outputs_per_group = y.c / (x.c / w.c);
  for (Index place = 0; place < y.n * y.h * y.w; ++place) {
    for (Index tap = 0; tap < w.h * w.w; ++tap) {
      const Index offset = flipped ? w.h * w.w - 1 - tap : tap;
      const Index row = place / y.w % y.h * stride[0] - pad[0] + offset / w.w * dilation[0];
      const Index column = place % y.w * stride[1] - pad[1] + offset % w.w * dilation[1];
      if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
      float* inputs = x.pixel(place / (y.h * y.w), row, column);
      for (Index k = 0; k < y.c; ++k) {
        if (k > 0 && k % outputs_per_group == 0) inputs += w.c;
        meet(inputs, &w.values[(k * w.h * w.w + tap) * w.c], y.values[place * y.c + k]);
      }
    }
  }
}

class Execution {
 public:
  Execution(const Recorded& variant_pack, bool tensor_cores) : tensor_cores_(tensor_cores) {
    const auto ids = variant_pack.all<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto pointers = variant_pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    for (std::size_t i = 0; i < ids.size(); ++i)
      demand(addresses_.emplace(ids[i], pointers.at(i)).second,
             "a variant pack names a tensor once");
  }

  // The module lists its operations in an order in which they can run, or read() refuses.
  void run(const Recorded& graph) {
    for (const auto& operation : graph.descriptors.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
      if (convolutions().contains(operation->type)) {
        convolve(*operation, convolutions().at(operation->type));
      } else if (operation->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
        pointwise(*operation);
      } else if (operation->type == CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR) {
        statistics(*operation);
      } else {
        demand(operation->type == CUDNN_BACKEND_OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR,
               "the rehearsal knows each operation");
        norm_weight_gradients(*operation);
      }
    }
    for (const auto& entry : addresses_)
      demand(descriptors_.contains(entry.first), "a variant pack names only the graph's tensors");
  }

 private:
  static bool is_virtual(const Recorded& tensor) {
    return tensor.one<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0;
  }

  std::int64_t id_of(const Recorded& tensor) {
    const auto id = tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    demand(descriptors_.emplace(id, &tensor).first->second->values == tensor.values,
           "different tensors have different identifiers");
    return id;
  }

  /// Calls `visit(address, offset, value)` for each element, with its offset by the tensor's
  /// strides.
  template <class Visit>
  void for_each_stored(const Recorded& tensor, Dense& dense, const Visit& visit) {
    demand(addresses_.contains(id_of(tensor)),
           "a variant pack names each tensor that is not virtual");
    void* address = addresses_.at(id_of(tensor));
    const auto stride = tensor.all<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
    const Index last = (dense.n - 1) * stride[0] + (dense.c - 1) * stride[1] +
                       (dense.h - 1) * stride[2] + (dense.w - 1) * stride[3];
    demand(lies_in(Space::device, address, (last + 1) * size_of(type_of(tensor))),
           "a tensor lies in one allocation of the GPU");
    demand(reinterpret_cast<std::intptr_t>(address) %
                   tensor.one<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) ==
               0,
           "a tensor is aligned as its descriptor says");
    for (Index place = 0; place < dense.n * dense.h * dense.w; ++place) {
      const Index first = place / (dense.h * dense.w) * stride[0] +
                          place / dense.w % dense.h * stride[2] + place % dense.w * stride[3];
      for (Index c = 0; c < dense.c; ++c)
        visit(address, first + c * stride[1], dense.values[place * dense.c + c]);
    }
  }

  Dense read(const Recorded& tensor) {
    if (computed_.contains(id_of(tensor))) return computed_.at(id_of(tensor));
    demand(!is_virtual(tensor), "an operation writes a virtual tensor before another reads it");
    Dense dense = zeros_like(tensor);
    for_each_stored(tensor, dense,
                    [type = type_of(tensor)](const void* address, Index offset, float& value) {
                      value = static_cast<float>(load_element(type, address, offset));
                    });
    return dense;
  }

  // Later operations see the values before they are rounded for memory, as in a fused kernel.
  void write(const Recorded& tensor, Dense dense) {
    demand(dense.values.size() == zeros_like(tensor).values.size(),
           "a result has its tensor's size");
    if (!is_virtual(tensor)) {
      for_each_stored(tensor, dense,
                      [type = type_of(tensor)](void* address, Index offset, float value) {
                        store_element(type, address, offset, value);
                      });
    }
    demand(computed_.emplace(id_of(tensor), std::move(dense)).second, "a tensor is written once");
  }

  void convolve(const Recorded& operation, const ConvolutionNames& names) {
    const Recorded& geometry = operation.child(names.geometry);
    demand(geometry.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
           "a convolution adds up in fp32");
    const DType type = type_of(operation.child(names.w));
    const auto operand = [&](Attribute name) {
      Dense dense =
          name == names.result ? zeros_like(operation.child(name)) : read(operation.child(name));
      if (type == DType::f32 && tensor_cores_) round_to_tf32(dense);
      // A virtual operand enters the tensor cores in the filter's type.
      if (is_virtual(operation.child(name))) {
        for (float& value : dense.values) value = static_cast<float>(round_to(type, value));
      }
      return dense;
    };
    Dense x = operand(names.x);
    Dense w = operand(names.w);
    Dense y = operand(names.y);
    const Index length = w.c;
    const auto add_scaled = [=](float* to, const float* from, float factor) {
#pragma omp simd
      for (Index c = 0; c < length; ++c) to[c] += from[c] * factor;
    };
    Dense* result = &y;
    if (names.result == names.x) {
      result = &x;
      for_each_meeting(geometry, x, w, y,
                       [&](float* dx, const float* taps, float dy) { add_scaled(dx, taps, dy); });
    } else if (names.result == names.w) {
      result = &w;
      for_each_meeting(geometry, x, w, y, [&](const float* inputs, float* dw, float dy) {
        add_scaled(dw, inputs, dy);
      });
    } else {
      for_each_meeting(geometry, x, w, y,
                       [=](const float* inputs, const float* taps, float& output) {
                         float sum = 0;
#pragma omp simd reduction(+ : sum)
                         for (Index c = 0; c < length; ++c) sum += inputs[c] * taps[c];
                         output += sum;
                       });
    }
    demand(operation.one<float>(names.beta) == 0,
           "a convolution does not add to its result's old values");
    const float alpha = operation.one<float>(names.alpha) *
                        (result == &x && control("WRONG_GRADIENTS") ? 1.05F : 1);
    for (float& value : result->values) value *= alpha;
    write(operation.child(names.result), std::move(*result));
  }

  void pointwise(const Recorded& operation) {
    const auto mode = operation.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                          .one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    const bool backward = mode == CUDNN_POINTWISE_RELU_BWD;
    Dense x = read(operation.child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    const Dense other =
        mode == CUDNN_POINTWISE_RELU_FWD
            ? x
            : read(operation.child(backward ? CUDNN_ATTR_OPERATION_POINTWISE_DYDESC
                                            : CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    demand(other.c == x.c &&
               (other.values.size() == x.values.size() || std::ssize(other.values) == x.c),
           "an operand has x's shape, or one value for each channel");
    static const std::map<cudnnPointwiseMode_t, float (*)(float, float)> formulas{
        {CUDNN_POINTWISE_ADD, [](float a, float b) { return a + b; }},
        {CUDNN_POINTWISE_SUB, [](float a, float b) { return a - b; }},
        {CUDNN_POINTWISE_MUL, [](float a, float b) { return a * b; }},
        {CUDNN_POINTWISE_RELU_FWD, [](float a, float /*same*/) { return std::max(a, 0.0F); }},
        {CUDNN_POINTWISE_RELU_BWD, [](float a, float dy) { return a > 0 ? dy : 0; }}};
    demand(formulas.contains(mode), "the rehearsal knows each pointwise mode");
    const auto formula = formulas.at(mode);
    for (Index i = 0; i < std::ssize(x.values); ++i)
      x.values[i] = formula(x.values[i], other.at(i));
    write(operation.child(backward ? CUDNN_ATTR_OPERATION_POINTWISE_DXDESC
                                   : CUDNN_ATTR_OPERATION_POINTWISE_YDESC),
          std::move(x));
  }

  /// Writes each channel's sum of `x` times `factor(i)`.
  template <class Factor>
  void write_sums(const Recorded& tensor, const Dense& x, const Factor& factor) {
    std::vector<double> sums(x.c);
    for (Index i = 0; i < std::ssize(x.values); ++i)
      sums[i % x.c] += double{x.values[i]} * factor(i);
    write(tensor, {1, x.c, 1, 1, {sums.begin(), sums.end()}});
  }

  void statistics(const Recorded& operation) {
    const Dense x = read(operation.child(CUDNN_ATTR_OPERATION_GENSTATS_XDESC));
    write_sums(operation.child(CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC), x, [](Index) { return 1; });
    write_sums(operation.child(CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC), x,
               [&](Index i) { return x.at(i); });
  }

  void norm_weight_gradients(const Recorded& operation) {
    const Dense x = read(operation.child(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_X_DESC));
    const Dense dy = read(operation.child(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DY_DESC));
    const Dense mean = read(operation.child(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MEAN_DESC));
    const Dense inverse_deviation =
        read(operation.child(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_INVSTD_DESC));
    std::ignore = read(operation.child(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_BN_SCALE_DESC));
    write_sums(operation.child(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_BIAS_DESC), dy,
               [](Index) { return 1; });
    write_sums(operation.child(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_SCALE_DESC), dy,
               [&](Index i) { return (x.at(i) - mean.at(i)) * inverse_deviation.at(i); });
    // The module has no use for these, and NaN would show if it read them.
    for (const Attribute name : {CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_DY_SCALE_DESC,
                                 CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_X_SCALE_DESC,
                                 CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_BIAS}) {
      write(operation.child(name), {1, x.c, 1, 1, std::vector<float>(x.c, NAN)});
    }
  }

  bool tensor_cores_;
  std::map<std::int64_t, void*> addresses_;
  std::map<std::int64_t, const Recorded*> descriptors_;
  std::map<std::int64_t, Dense> computed_;
};

}  // namespace

void execute(const Recorded& graph, const Recorded& variant_pack, bool tensor_cores) {
  Execution(variant_pack, tensor_cores).run(graph);
}

}  // namespace rehearsal
