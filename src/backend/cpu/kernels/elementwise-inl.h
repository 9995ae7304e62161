// The kernels for type conversion and biases.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

static const char* vector_instruction_set() { return hwy::TargetName(HWY_TARGET); }

static void convert(DType from_type, const void* from, DType to_type, void* to, Range range) {
  const auto copy = [=](auto source, auto target) HWY_ATTR {
    for_lanes(range,
              [=](auto d, Index i) HWY_ATTR { store(target, d, load(source, d, from, i), to, i); });
  };
  if (from_type == DType::f32) {
    with_storage(to_type, [=](auto storage) HWY_ATTR { copy(f32, storage); });
  } else {
    with_storage(from_type, [=](auto storage) HWY_ATTR { copy(storage, f32); });
  }
}

static void add_bias(BiasArgs a, Range rows) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index row = rows.begin; row < rows.end; ++row) {
      for_lanes({0, a.channels}, [=](auto d, Index c) HWY_ATTR {
        const Index i = row * a.channels + c;
        store(storage, d, hn::Add(load(storage, d, a.x, i), load(f32, d, a.bias, c)), a.y, i);
      });
    }
  });
}

static void column_sums(DType type, const void* x, Shape shape, float* sums, Range channels) {
  with_storage(type, [=](auto storage) HWY_ATTR {
    for_lanes(channels, [=](auto d, Index c) HWY_ATTR {
      // This is Kahan's summation, because a convolution's bias gradient has a term for every
      // pixel.
      auto sum = hn::Zero(d);
      auto lost = hn::Zero(d);
      for (Index row = 0; row < shape.rows(); ++row) {
        const auto term = hn::Sub(load(storage, d, x, row * shape.c + c), lost);
        const auto next = hn::Add(sum, term);
        lost = hn::Sub(hn::Sub(next, sum), term);
        sum = next;
      }
      store(f32, d, sum, sums, c);
    });
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
