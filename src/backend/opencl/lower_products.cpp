// Lowers K-FAC's matrix products. op::Gram gathers the patches of a few images at a time, and adds
// up the products of those chunks.
#include "backend/opencl/clblast.h"
#include "backend/opencl/lowering.h"

namespace residua::opencl {
namespace {

/// Prepares a product with oneDNN if that can do it, and otherwise with CLBlast.
OnednnWork<ProductBuffers> prepare_dense(const Lowering& on, const DenseProduct& dense) {
  if (auto work = on.with_onednn(dense)) {
    work->implementation.insert(0, "oneDNN ");
    return *work;
  }
  const ProductSize size = dense.size;
  const Product product{size,
                        {dense.transpose_a ? size.rows : size.depth, 0, dense.transpose_a},
                        {dense.transpose_b ? size.depth : size.columns, 0, dense.transpose_b},
                        {size.columns}};
  on.workspace->reserve(clblast_workspace_bytes(on.queue, product));
  return {"CLBlast", 0, 0, [on, product](const ProductBuffers& at, std::byte* workspace) {
            return bind_clblast(on.queue, on.memory, product, at, workspace);
          }};
}

}  // namespace

Launch Lowering::operator()(const op::Gram& op) const {
  const Shape x = shape(op.x);
  const Index side = shape(op.gram).c;
  const Index windows = op.window.output_shape(x, 1).rows() / x.n;
  const Index chunk = images_per_chunk(x.n, windows * side);
  const auto product_of = [&](Index images) {
    return prepare_dense(*this, {{side, side, images * windows}, true, false});
  };
  const auto usual = product_of(chunk);
  const auto last = product_of((x.n - 1) % chunk + 1);
  Scratch scratch;
  const Index patches_at = scratch.take(chunk * windows * side);
  const Index part_at = scratch.take(side * side);
  const Index sums_at = scratch.take(side * side);

  const auto bind = [=, *this](const Addresses& at, std::byte* own) {
    const Index count = side * side;
    std::byte* patches = own + patches_at;
    std::vector<Kernel> steps;
    for (Index first = 0; first < x.n; first += chunk) {
      const Index images = std::min(chunk, x.n - first);
      steps.push_back(
          kernels("patches", op.x)
              .on_octets("gather_patches", op.window.filter_shape(images * windows, x.c),
                         {/*groups=*/1, op.ones, SlidingWindow(op.window, {images, x.h, x.w, x.c}),
                          at[op.x] + first * (graph[op.x].bytes() / x.n), patches}));
      steps.push_back((images == chunk ? usual : last)
                          .bind({patches, patches, own + part_at}, workspace->take()));
      steps.push_back(kernels("products")
                          .on_items("add_parts", count,
                                    {count, /*parts=*/1, first > 0, own + part_at, own + sums_at}));
    }
    steps.push_back(kernels("products")
                        .on_items("finish_gram", count,
                                  {side, op.scale, own + sums_at, at[op.loss_scale], at[op.gram]}));
    return in_sequence(std::move(steps));
  };
  return {{}, {}, scratch.bytes, usual.implementation, bind};
}

Launch Lowering::operator()(const op::MatrixProduct& op) const {
  const Shape y = shape(op.y);
  const Index terms = op.transpose_a ? shape(op.a).w : shape(op.a).c;
  const auto product = prepare_dense(*this, {{y.w, y.c, terms}, op.transpose_a, op.transpose_b});
  Scratch scratch;
  const Index a_at = scratch.take(shape(op.a).elements());
  const Index b_at = scratch.take(shape(op.b).elements());
  const Index y_at = scratch.take(y.elements());

  const auto bind = [=, *this](const Addresses& at, std::byte* own) {
    std::vector<Kernel> steps;
    const auto aligned = [&](TensorId id, std::byte* spare) {
      if (memory.aligned(at[id])) return at[id];
      steps.push_back(memory.copy(at[id], spare, graph[id].bytes()));
      return spare;
    };
    const ProductBuffers operands{aligned(op.a, own + a_at), aligned(op.b, own + b_at), own + y_at};
    steps.push_back(product.bind(operands, workspace->take()));
    steps.push_back(
        kernels("products")
            .on_items("finish_product", y.elements(),
                      {y.elements(), operands.y, at[op.addend], at[op.factors], at[op.y]}));
    return in_sequence(std::move(steps));
  };
  return {{}, {}, scratch.bytes, product.implementation, bind};
}

}  // namespace residua::opencl
