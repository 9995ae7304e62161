// The kernels for type conversion, products and random masks.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

static const char* vector_instruction_set() { return hwy::TargetName(HWY_TARGET); }

static void copy_rows(CopyArgs a, Index rows) {
  const auto copy = [=](auto source, auto target) HWY_ATTR {
    for (Index row = 0; row < rows; ++row) {
      for_lanes({0, a.columns}, [&](auto d, Index c) RESIDUA_LAMBDA {
        auto value = load(source, d, a.from, row * a.from_stride + c);
        if (a.adds) value = hn::Add(value, load(target, d, a.to, row * a.to_stride + c));
        store(target, d, value, a.to, row * a.to_stride + c);
      });
    }
  };
  if (a.from_type == DType::f32) {
    with_storage(a.to_type, [=](auto storage) HWY_ATTR { copy(f32, storage); });
  } else {
    with_storage(a.from_type, [=](auto storage) HWY_ATTR { copy(storage, f32); });
  }
}

static void multiply_add(MultiplyAddArgs a, Range rows) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index row = rows.begin; row < rows.end; ++row) {
      for_lanes({0, a.channels}, [&](auto d, Index c) RESIDUA_LAMBDA {
        const auto read = [&](MultiplyAddArgs::Input input) RESIDUA_LAMBDA {
          return load(storage, d, input.values, row * input.pitch + c);
        };
        auto y = hn::Mul(read(a.x), hn::Set(d, a.scale));
        if (a.factor.values != nullptr) y = hn::Mul(y, read(a.factor));
        if (a.addend.values != nullptr) y = hn::Add(y, read(a.addend));
        store(storage, d, y, a.y, row * a.channels + c);
      });
    }
  });
}

static void apply_mask(DropoutArgs a, Range elements) {
  std::array<float, 1024> factors{};
  for (Index done = 0; done < elements.size(); done += std::ssize(factors)) {
    const Index count = std::min(std::ssize(factors), elements.size() - done);
    if (done == 0 || a.rule.whole_images == 0) {
#pragma omp simd
      for (Index i = 0; i < count; ++i)
        factors[i] = mask_factor(a.rule, a.key, static_cast<unsigned>(elements.begin + done + i));
    }
    with_storage(a.type, [&](auto storage) RESIDUA_LAMBDA {
      for_lanes({0, count}, [&](auto d, Index i) RESIDUA_LAMBDA {
        const auto x = load(storage, d, a.x, done + i);
        store(storage, d, hn::Mul(x, load(f32, d, factors.data(), i)), a.y, done + i);
      });
    });
  }
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
