// Lowers a convolution to oneDNN where that has a GPU kernel for it. Otherwise the convolution
// becomes im2col and CLBlast's fp32 matrix products, on a chunk of images at a time so that the
// patches' memory stays bounded.
#include "backend/opencl/clblast.h"
#include "backend/opencl/lowering.h"

namespace residua::opencl {
namespace {

using enum op::ConvDirection;

/// Tells whether x already is the matrix of patches, as in an fp32 1x1 convolution or linear layer.
bool is_its_own_patches(const ConvProblem& problem) {
  const bool pointwise = problem.window == square_window(1, 1, 0);
  const bool linear =
      problem.groups == 1 && problem.y.h * problem.y.w == 1 && problem.w.h == problem.x.h &&
      problem.w.w == problem.x.w &&
      problem.window.vertical.pad_before + problem.window.horizontal.pad_before == 0;
  return problem.type == DType::f32 && (pointwise || linear);
}

/// With P as the matrix of patches, this computes for each group y = P w', dP = dy w or dw = dy' P.
class PatchConvolution {
 public:
  PatchConvolution(Lowering lowering, const ConvProblem& problem)
      : lowering_(std::move(lowering)),
        problem_(problem),
        narrow_(problem.type != DType::f32),
        gathers_(!is_its_own_patches(problem)),
        pixels_(problem.y.h * problem.y.w),
        patch_size_(problem.w.elements() / problem.w.n),
        outputs_(problem.w.n / problem.groups),
        images_per_chunk_(lowering_.images_per_chunk(
            problem.x.n, pixels_ * std::max(row_length(), problem.y.c))) {
    const Index rows = images_per_chunk_ * pixels_;
    if (gathers_) patches_at_ = scratch_.take(rows * row_length());
    if (narrow_) wide_y_at_ = scratch_.take(rows * problem.y.c);
    Index filters = narrow_ ? 1 : 0;
    for (const Index images : {images_per_chunk_, (problem.x.n - 1) % images_per_chunk_ + 1}) {
      const Product product = product_of(images * pixels_);
      lowering_.workspace->reserve(clblast_workspace_bytes(lowering_.queue, product));
      if (problem.direction == weight_gradient)
        filters = std::max(filters, k_splits(images * pixels_));
    }
    filters_at_ = scratch_.take(filters * problem.w.elements());
  }

  [[nodiscard]] Index scratch_bytes() const { return scratch_.bytes; }

  [[nodiscard]] Kernel bind(ConvBuffers at) const {
    std::vector<Kernel> kernels;
    if (narrow_ && problem_.direction != weight_gradient) {
      std::byte* rounded = at.scratch + filters_at_;
      kernels.push_back(
          convert("round_floats", vector_shape(problem_.w.elements()), at.w, rounded));
      at.w = rounded;
    }
    const Index element = size_of(problem_.type);
    for (Index first = 0; first < problem_.x.n; first += images_per_chunk_) {
      const Index images = std::min(images_per_chunk_, problem_.x.n - first);
      append_chunk(kernels, at, images, first > 0);
      at.x += images * problem_.x.h * problem_.x.w * problem_.x.c * element;
      at.y += images * pixels_ * problem_.y.c * element;
    }
    return in_sequence(std::move(kernels));
  }

 private:
  /// Returns the length of a row of P, which holds the patches of all groups.
  [[nodiscard]] Index row_length() const { return problem_.groups * patch_size_; }

  /// Returns into how many parts K is split for the weight gradient, which is a small matrix of
  /// long sums and would otherwise leave most of the device idle.
  [[nodiscard]] Index k_splits(Index rows) const {
    constexpr Index tile = 32;
    constexpr Index min_rows = 256;
    const Index tiles = divide_up(outputs_, tile) * divide_up(patch_size_, tile);
    const Index most = rows / min_rows;
    const Index wanted = std::min(4 * lowering_.queue.hardware().compute_units / tiles, most / 2);
    if (problem_.groups > 1 || wanted < 2) return 1;
    for (Index parts = wanted; parts <= most; ++parts) {
      if (rows % parts == 0 &&
          clblast_batches(lowering_.queue, {outputs_, patch_size_, rows / parts}))
        return parts;
    }
    return 1;
  }

  [[nodiscard]] Product product_of(Index rows) const {
    const Index groups = problem_.groups;
    const Strides patches{row_length(), patch_size_};
    const Strides w{patch_size_, outputs_ * patch_size_, problem_.direction == forward};
    const Strides y{problem_.y.c, outputs_, problem_.direction == weight_gradient};
    if (problem_.direction == forward)
      return {{rows, outputs_, patch_size_}, patches, w, y, groups};
    if (problem_.direction == data_gradient)
      return {{rows, patch_size_, outputs_}, y, w, patches, groups};
    if (groups > 1) return {{outputs_, patch_size_, rows}, y, patches, w, groups};
    const Index parts = k_splits(rows);
    const Index each = rows / parts;
    return {{outputs_, patch_size_, each},
            {outputs_, each * outputs_, true},
            {patch_size_, each * patch_size_},
            w,
            parts};
  }

  [[nodiscard]] Kernel convert(const char* how, Shape shape, std::byte* from, std::byte* to) const {
    return lowering_.kernels("conversions", problem_.type).on_octets(how, shape, {from, to});
  }

  void append_chunk(std::vector<Kernel>& kernels, const ConvBuffers& at, Index images,
                    bool accumulates) const {
    const Index rows = images * pixels_;
    const Index groups = problem_.groups;
    const Shape x{images, problem_.x.h, problem_.x.w, problem_.x.c};
    const Shape y_shape = table_shape(rows, problem_.y.c);
    const SlidingWindow window(problem_.window, x);
    const KernelFile file = lowering_.kernels("patches", problem_.type);
    std::byte* patches = gathers_ ? at.scratch + patches_at_ : at.x;
    std::byte* y = narrow_ ? at.scratch + wide_y_at_ : at.y;
    const auto multiply = [&](std::byte* a, std::byte* b, std::byte* result) {
      kernels.push_back(bind_clblast(lowering_.queue, lowering_.memory, product_of(rows),
                                     {a, b, result}, lowering_.workspace->take()));
    };

    if (gathers_ && problem_.direction != data_gradient) {
      const Shape pieces{rows * groups, problem_.w.h, problem_.w.w, problem_.w.c};
      kernels.push_back(file.on_octets("gather_patches", pieces,
                                       {groups, /*ones=*/false, window, at.x, patches}));
    }
    if (narrow_ && problem_.direction != forward)
      kernels.push_back(convert("widen", y_shape, at.y, y));

    if (problem_.direction == forward) {
      multiply(patches, at.w, y);
      if (narrow_) kernels.push_back(convert("narrow", y_shape, y, at.y));
    } else if (problem_.direction == data_gradient) {
      multiply(y, at.w, patches);
      if (!gathers_) return;
      kernels.push_back(file.on_octets("sum_patches", table_shape(x.rows() * groups, problem_.w.c),
                                       {groups, window, patches, at.x}));
    } else if (!accumulates && k_splits(rows) == 1) {
      multiply(y, patches, at.w);
    } else {
      std::byte* partials = at.scratch + filters_at_;
      const Index count = problem_.w.elements();
      multiply(y, patches, partials);
      kernels.push_back(
          lowering_.kernels("products")
              .on_items("add_parts", count, {count, k_splits(rows), accumulates, partials, at.w}));
    }
  }

  Lowering lowering_;
  ConvProblem problem_;
  bool narrow_, gathers_;
  /// This counts the output pixels of one image.
  Index pixels_;
  /// These are the length of one group's patch, and one group's output channels.
  Index patch_size_, outputs_;
  Index images_per_chunk_;
  Scratch scratch_;
  Index patches_at_ = 0, wide_y_at_ = 0, filters_at_ = 0;
};

}  // namespace

Launch Lowering::operator()(const op::Convolution& op) const {
  const ConvProblem problem{op.direction, op.window,   op.groups,       shape(op.x),
                            shape(op.w),  shape(op.y), graph[op.x].type};
  const auto work = with_onednn(problem);
  if (!work) {
    const PatchConvolution convolution(*this, problem);
    const auto bind = [op, convolution](const Addresses& at, std::byte* scratch) {
      return convolution.bind({at[op.x], at[op.w], at[op.y], scratch});
    };
    return {{}, {}, convolution.scratch_bytes(), "CLBlast", bind};
  }

  // oneDNN needs aligned operands, but filters are packed too closely in the flat buffer for that.
  // An unaligned filter goes through a copy in the scratch.
  Scratch scratch{work->scratch_bytes};
  const Index copy_at = scratch.take(problem.w.elements());
  const auto bind = [=, *this](const Addresses& at, std::byte* own) {
    std::byte* filter = memory.aligned(at[op.w]) ? at[op.w] : own + copy_at;
    Kernel convolve = work->bind({at[op.x], filter, at[op.y], own}, workspace->take());
    if (filter == at[op.w]) return convolve;
    const Index bytes = graph[op.w].bytes();
    if (op.direction == op::ConvDirection::weight_gradient)
      return in_sequence({convolve, memory.copy(filter, at[op.w], bytes)});
    return in_sequence({memory.copy(at[op.w], filter, bytes), convolve});
  };
  return {{}, {}, scratch.bytes, "oneDNN " + work->implementation, bind};
}

}  // namespace residua::opencl
