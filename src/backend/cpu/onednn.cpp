// The only file that includes oneDNN, and so the only one that knows versions 2 and 3 apart.
#include "backend/cpu/convolution.h"

#include <fmt/format.h>

#include <oneapi/dnnl/dnnl.hpp>

namespace residua::cpu {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

memory::data_type data_type(DType type) {
  if (type == DType::bf16) return memory::data_type::bf16;
  return type == DType::f16 ? memory::data_type::f16 : memory::data_type::f32;
}

memory::desc image_layout(Shape shape, DType type) {
  return {{shape.n, shape.c, shape.h, shape.w}, data_type(type), Tag::nhwc};
}

memory::desc filter_layout(const ConvProblem& problem, DType type, bool ours) {
  const Shape w = problem.w;
  if (problem.groups == 1) {
    return {{w.n, w.c, w.h, w.w}, data_type(type), ours ? Tag::ohwi : Tag::any};
  }
  return {{problem.groups, w.n / problem.groups, w.c, w.h, w.w},
          data_type(type),
          ours ? Tag::gohwi : Tag::any};
}

dnnl::primitive_attr scratch_from_the_arena() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// `hint` is the forward descriptor, which the backward directions ask for.
template <class Primitive, class... Problem, class... Hint>
Primitive::primitive_desc choose(const std::tuple<Problem...>& problem, const Hint&... hint) {
  return std::apply(
      [&](const auto&... parts) -> Primitive::primitive_desc {
#if DNNL_VERSION_MAJOR >= 3
        return {engine(), parts..., hint..., scratch_from_the_arena()};
#else
        return {typename Primitive::desc(parts...), scratch_from_the_arena(), engine(), hint...};
#endif
      },
      problem);
}

dnnl::primitive_desc choose_convolution(const ConvProblem& problem) {
  const Axis& down = problem.window.vertical;
  const Axis& across = problem.window.horizontal;
  const auto operands = [&](DType filter_type) {
    return std::tuple(
        dnnl::algorithm::convolution_direct, image_layout(problem.x, problem.type),
        filter_layout(problem, filter_type, false), image_layout(problem.y, problem.type),
        memory::dims{down.stride, across.stride}, memory::dims{down.pad_before, across.pad_before},
        memory::dims{down.pad_after, across.pad_after});
  };
  auto forward = choose<dnnl::convolution_forward>(
      std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), operands(problem.type)));
  if (problem.direction == op::ConvDirection::data_gradient) {
    return choose<dnnl::convolution_backward_data>(operands(problem.type), forward);
  }
  if (problem.direction == op::ConvDirection::weight_gradient) {
    return choose<dnnl::convolution_backward_weights>(operands(DType::f32), forward);
  }
  return forward;
}

/// A primitive with its arguments in the form that the C interface takes, since the C++ one would
/// build that form anew on every call.
class BoundPrimitive {
 public:
  BoundPrimitive(const dnnl::primitive_desc_base& descriptor, std::byte* scratch)
      : primitive_(descriptor.get()), stream_(engine()) {
    set(DNNL_ARG_SCRATCHPAD, descriptor.scratchpad_desc(), scratch);
  }

  void set(int role, const memory::desc& layout, std::byte* data) {
    arguments_.push_back({role, memories_.emplace_back(layout, engine(), data).get()});
  }

  void operator()() const {
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()),
                               arguments_.data()),
        "oneDNN could not run a convolution");
  }

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

/// The convolution wants its filter in a layout of its own, which lives in scratch.
PreparedConvolution prepare(const ConvProblem& problem, const dnnl::primitive_desc& convolution) {
  const bool writes_x = problem.direction == op::ConvDirection::data_gradient;
  const bool writes_w = problem.direction == op::ConvDirection::weight_gradient;
  const memory::desc ours = filter_layout(problem, DType::f32, true);
  const memory::desc theirs =
      writes_w ? convolution.diff_weights_desc(0) : convolution.weights_desc(0);
  const dnnl::reorder::primitive_desc repack(engine(), writes_w ? theirs : ours, engine(),
                                             writes_w ? ours : theirs, scratch_from_the_arena());
  const Index filter_bytes = round_up(static_cast<Index>(theirs.get_size()), 256);
  const auto work_bytes = static_cast<Index>(
      std::max(convolution.scratchpad_desc().get_size(), repack.scratchpad_desc().get_size()));

  const auto bind = [=](const ConvBuffers& at) -> Kernel {
    BoundPrimitive convolve(convolution, at.scratch + filter_bytes);
    convolve.set(writes_x ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, image_layout(problem.x, problem.type),
                 at.x);
    convolve.set(writes_x || writes_w ? DNNL_ARG_DIFF_DST : DNNL_ARG_DST,
                 image_layout(problem.y, problem.type), at.y);
    convolve.set(writes_w ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, theirs, at.scratch);
    BoundPrimitive reorder(repack, at.scratch + filter_bytes);
    reorder.set(writes_w ? DNNL_ARG_TO : DNNL_ARG_FROM, ours, at.w);
    reorder.set(writes_w ? DNNL_ARG_FROM : DNNL_ARG_TO, theirs, at.scratch);
    return [=] {
      if (!writes_w) reorder();
      convolve();
      if (writes_w) reorder();
    };
  };
  return {convolution.impl_info_str(), filter_bytes + work_bytes, bind};
}

}  // namespace

std::optional<PreparedConvolution> prepare_onednn_convolution(const ConvProblem& problem) {
  try {
    PreparedConvolution prepared = prepare(problem, choose_convolution(problem));
    if (problem.type != DType::f32 && prepared.implementation.starts_with("ref")) return {};
    return prepared;
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_unimplemented) return {};
    throw;
  }
}

std::string onednn_version() {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

}  // namespace residua::cpu
