// This is the only file that tells oneDNN's versions 2 and 3 apart.
#include "backend/onednn.h"

#include <fmt/format.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "base/error.h"
#include "base/parallel.h"

#define CAN_BE_DETERMINISTIC (DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR >= 304)

namespace residua {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

dnnl::engine engine_of(const OnednnDevice& device) {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return device.engine == nullptr ? cpu : dnnl::engine(device.engine, /*weak=*/true);
}

Index bytes_of(const memory::desc& layout) { return static_cast<Index>(layout.get_size()); }

memory::data_type data_type(DType type) {
  if (type == DType::bf16) return memory::data_type::bf16;
  return type == DType::f16 ? memory::data_type::f16 : memory::data_type::f32;
}

memory::desc image_layout(Shape shape, DType type) {
  return {{shape.n, shape.c, shape.h, shape.w}, data_type(type), Tag::nhwc};
}

/// Returns our OHWI layout, or else leaves the layout for oneDNN to choose.
memory::desc filter_layout(const ConvProblem& problem, DType type, bool ours) {
  const Shape w = problem.w;
  if (problem.groups == 1) {
    return {{w.n, w.c, w.h, w.w}, data_type(type), ours ? Tag::ohwi : Tag::any};
  }
  return {{problem.groups, w.n / problem.groups, w.c, w.h, w.w},
          data_type(type),
          ours ? Tag::gohwi : Tag::any};
}

dnnl::primitive_attr attributes_on([[maybe_unused]] const OnednnDevice& device) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if CAN_BE_DETERMINISTIC
  attributes.set_deterministic(device.deterministic);
#endif
  return attributes;
}

memory::desc channel_layout(const ConvProblem& problem) {
  return image_layout(vector_shape(problem.y.c), DType::f32);
}

dnnl::primitive_attr attributes_of(const OnednnDevice& device, const ConvProblem& problem) {
  using dnnl::algorithm;
  dnnl::primitive_attr attributes = attributes_on(device);
  if (!problem.epilogue) return attributes;
  dnnl::post_ops steps;
  steps.append_binary(algorithm::binary_mul, channel_layout(problem));
  steps.append_binary(algorithm::binary_add, channel_layout(problem));
  if (problem.epilogue->adds_residual) {
    steps.append_binary(algorithm::binary_add, image_layout(problem.y, problem.type));
  }
#if DNNL_VERSION_MAJOR >= 3
  if (problem.epilogue->relu) steps.append_eltwise(algorithm::eltwise_relu, 0, 0);
#else
  if (problem.epilogue->relu) steps.append_eltwise(1, algorithm::eltwise_relu, 0, 0);
#endif
  attributes.set_post_ops(steps);
  return attributes;
}

/// Has oneDNN choose a kernel. `hint` is the forward descriptor, which the backward directions
/// need.
template <class Primitive, class... Problem, class... Hint>
Primitive::primitive_desc choose(const dnnl::engine& engine, const dnnl::primitive_attr& attributes,
                                 const std::tuple<Problem...>& problem, const Hint&... hint) {
  return std::apply(
      [&](const auto&... parts) -> Primitive::primitive_desc {
#if DNNL_VERSION_MAJOR >= 3
        return {engine, parts..., hint..., attributes};
#else
        return {typename Primitive::desc(parts...), attributes, engine, hint...};
#endif
      },
      problem);
}

dnnl::primitive_desc choose_convolution(const OnednnDevice& device, const ConvProblem& problem) {
  const dnnl::engine engine = engine_of(device);
  const Axis& down = problem.window.vertical;
  const Axis& across = problem.window.horizontal;
  const auto operands = [&](DType filter_type) {
    return std::tuple(
        dnnl::algorithm::convolution_direct, image_layout(problem.x, problem.type),
        filter_layout(problem, filter_type, false), image_layout(problem.y, problem.type),
        memory::dims{down.stride, across.stride}, memory::dims{down.pad_before, across.pad_before},
        memory::dims{down.pad_after, across.pad_after});
  };
  const dnnl::primitive_attr attributes = attributes_of(device, problem);
  auto forward = choose<dnnl::convolution_forward>(
      engine, attributes,
      std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), operands(problem.type)));
  if (problem.direction == op::ConvDirection::data_gradient) {
    return choose<dnnl::convolution_backward_data>(engine, attributes, operands(problem.type),
                                                   forward);
  }
  if (problem.direction == op::ConvDirection::weight_gradient) {
    return choose<dnnl::convolution_backward_weights>(engine, attributes, operands(DType::f32),
                                                      forward);
  }
  return forward;
}

/// A primitive with its arguments in the form that the C interface takes, since the C++ one would
/// build that form anew on every call.
class BoundPrimitive {
 public:
  BoundPrimitive(const OnednnDevice& device, const dnnl::primitive_desc_base& descriptor,
                 std::byte* workspace)
      : device_(device),
        primitive_(descriptor.get()),
        stream_(device.stream == nullptr ? dnnl::stream(engine_of(device))
                                         : dnnl::stream(device.stream, /*weak=*/true)) {
    if (bytes_of(descriptor.scratchpad_desc()) > 0)
      set(DNNL_ARG_SCRATCHPAD, descriptor.scratchpad_desc(), workspace);
  }

  void set(int role, const memory::desc& layout, std::byte* data) {
#if DNNL_VERSION_MAJOR >= 3
    const OnednnLayout raw = layout.get();
#else
    const OnednnLayout raw = &layout.data;
#endif
    memories_.push_back(device_.memory_at ? memory(device_.memory_at(raw, data, bytes_of(layout)))
                                          : memory(layout, engine_of(device_), data));
    arguments_.push_back({role, memories_.back().get()});
  }

  void operator()() const {
    // Some of oneDNN's kernels count on getting all threads, and would leave work undone.
    require(!threads_are_held(), "oneDNN runs while the threads are free");
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()),
                               arguments_.data()),
        "oneDNN could not run a kernel");
  }

 private:
  OnednnDevice device_;
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

void bind_epilogue(const ConvProblem& problem, const ConvBuffers& at, BoundPrimitive& convolve) {
  const auto operand_of = [](int step) {
    return DNNL_ARG_ATTR_MULTIPLE_POST_OP(step) | DNNL_ARG_SRC_1;
  };
  const Index row_bytes = problem.y.c * size_of(DType::f32);
  convolve.set(operand_of(0), channel_layout(problem), at.norm + op::NormRow::scale * row_bytes);
  convolve.set(operand_of(1), channel_layout(problem), at.norm + op::NormRow::shift * row_bytes);
  if (at.residual != nullptr)
    convolve.set(operand_of(2), image_layout(problem.y, problem.type), at.residual);
}

/// oneDNN wants the filter in a layout of its own, so a reorder runs before the convolution, or
/// after a weight gradient. The repacked filter lives in scratch or in the FilterCache.
OnednnWork<ConvBuffers> prepare_convolution(const OnednnDevice& device,
                                            const ConvProblem& problem) {
  const dnnl::primitive_desc convolution = choose_convolution(device, problem);
  const bool writes_x = problem.direction == op::ConvDirection::data_gradient;
  const bool writes_w = problem.direction == op::ConvDirection::weight_gradient;
  const memory::desc ours = filter_layout(problem, DType::f32, true);
  const memory::desc theirs =
      writes_w ? convolution.diff_weights_desc(0) : convolution.weights_desc(0);
  const dnnl::engine engine = engine_of(device);
  const dnnl::reorder::primitive_desc repack(engine, writes_w ? theirs : ours, engine,
                                             writes_w ? ours : theirs, attributes_on(device));
  const Index packed_bytes = round_up(bytes_of(theirs), 256);

  const auto bind = [=](const ConvBuffers& at, std::byte* workspace) -> Kernel {
    const PackedFilter packed(problem, at.w, packed_bytes, at.scratch);
    BoundPrimitive convolve(device, convolution, workspace);
    convolve.set(writes_x ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, image_layout(problem.x, problem.type),
                 at.x);
    convolve.set(writes_x || writes_w ? DNNL_ARG_DIFF_DST : DNNL_ARG_DST,
                 image_layout(problem.y, problem.type), at.y);
    convolve.set(writes_w ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, theirs, packed.bytes());
    if (problem.epilogue) bind_epilogue(problem, at, convolve);
    BoundPrimitive reorder(device, repack, workspace);
    reorder.set(writes_w ? DNNL_ARG_TO : DNNL_ARG_FROM, ours, at.w);
    reorder.set(writes_w ? DNNL_ARG_FROM : DNNL_ARG_TO, theirs, packed.bytes());
    return [=] {
      if (!writes_w && packed.needs_packing()) reorder();
      convolve();
      if (writes_w) reorder();
    };
  };
  return {convolution.impl_info_str(), problem.cache == nullptr ? packed_bytes : 0,
          std::max(bytes_of(convolution.scratchpad_desc()), bytes_of(repack.scratchpad_desc())),
          bind};
}

OnednnWork<ProductBuffers> prepare_product(const OnednnDevice& device,
                                           const DenseProduct& product) {
  const auto table = [](Index down, Index across, bool transposed) {
    return memory::desc({down, across}, memory::data_type::f32, transposed ? Tag::ba : Tag::ab);
  };
  const memory::desc a = table(product.size.rows, product.size.depth, product.transpose_a);
  const memory::desc b = table(product.size.depth, product.size.columns, product.transpose_b);
  const memory::desc y = table(product.size.rows, product.size.columns, false);
  const auto chosen =
      choose<dnnl::matmul>(engine_of(device), attributes_on(device), std::tuple(a, b, y));
  const auto bind = [=](const ProductBuffers& at, std::byte* workspace) -> Kernel {
    BoundPrimitive bound(device, chosen, workspace);
    bound.set(DNNL_ARG_SRC, a, at.a);
    bound.set(DNNL_ARG_WEIGHTS, b, at.b);
    bound.set(DNNL_ARG_DST, y, at.y);
    return bound;
  };
  return {chosen.impl_info_str(), 0, bytes_of(chosen.scratchpad_desc()), bind};
}

template <class Prepare>
auto if_implemented(const Prepare& prepare) -> std::optional<decltype(prepare())> {
  try {
    return prepare();
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_unimplemented) return {};
    throw;
  }
}

}  // namespace

std::optional<OnednnWork<ConvBuffers>> prepare_onednn(const OnednnDevice& device,
                                                      const ConvProblem& problem) {
  return if_implemented([&] { return prepare_convolution(device, problem); });
}

std::optional<OnednnWork<ProductBuffers>> prepare_onednn(const OnednnDevice& device,
                                                         const DenseProduct& product) {
  return if_implemented([&] { return prepare_product(device, product); });
}

std::optional<PreparedConvolution> prepare_onednn_convolution(const ConvProblem& problem) {
  const auto work = prepare_onednn({}, problem);
  const bool has_alternative = problem.type != DType::f32 || problem.epilogue;
  // oneDNN's reference kernels are slow, and "gemm:ref", which Arm gets, adds the wrong elements of
  // a residual.
  if (!work || (has_alternative && work->implementation.find("ref") != std::string::npos))
    return {};
  return PreparedConvolution{work->implementation, work->scratch_bytes + work->workspace_bytes,
                             [work = *work](const ConvBuffers& at) {
                               return work.bind(at, at.scratch + work.scratch_bytes);
                             }};
}

InstructionSets onednn_instruction_sets() {
  // Each instruction set's bits include those of the sets that it extends.
  const auto has = [bits = static_cast<unsigned>(dnnl_get_effective_cpu_isa())](unsigned set) {
    return (bits & set) == set;
  };
  InstructionSets sets{has(dnnl_cpu_isa_avx512_core), has(dnnl_cpu_isa_avx512_core_amx), false};
#if DNNL_VERSION_MAJOR >= 3
  sets.amx_fp16 = has(dnnl_cpu_isa_avx512_core_amx_fp16);
#endif
  return sets;
}

bool onednn_can_be_deterministic() { return CAN_BE_DETERMINISTIC; }

void multiply(ProductSize size, Matrix a, Matrix b, bool add, float* y, Index y_stride) {
  dnnl::error::wrap_c_api(
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', size.rows, size.columns,
                 size.depth, 1, a.values, a.stride, b.values, b.stride, add ? 1 : 0, y, y_stride),
      "oneDNN could not multiply two matrices");
}

std::string onednn_version() {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace residua
