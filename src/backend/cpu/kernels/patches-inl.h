// The kernels that turn an image into the patches under a window, and back.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

template <class S>
HWY_INLINE void copy_run(S storage, const void* x, Index first, Index count, float* to) {
  const auto copy = [&](auto d, Index i)
                        RESIDUA_LAMBDA { hn::StoreU(load(storage, d, x, first + i), d, to + i); };
  const Index whole = lanes(Wide());
  if (count < whole) {
    for (Index i = 0; i < count; ++i) copy(Single(), i);
    return;
  }
  for (Index i = 0; i < count - whole; i += whole) copy(Wide(), i);
  copy(Wide(), count - whole);
}

template <class S>
HWY_INLINE void gather_patches_of(S storage, const PatchArgs& a, Range pixels, float* patches) {
  const auto [down, across] = a.window;
  const Shape x = a.x_shape;
  const Index run = across.kernel * x.c;
  const Index padded = round_up(down.kernel * run, column_unit);
  Index line = pixels.begin / a.y_shape.w;
  for (Index pixel = pixels.begin; pixel < pixels.end; ++line) {
    const Index image = line / a.y_shape.h * x.h * x.w * x.c;
    const Index top = down.source(line % a.y_shape.h, 0);
    const bool rows_inside = top >= 0 && top + down.kernel <= x.h;
    for (; pixel < std::min(pixels.end, (line + 1) * a.y_shape.w); ++pixel, patches += a.stride) {
      const Index left = across.source(pixel - line * a.y_shape.w, 0);
      const Range inside{std::max<Index>(left, 0), std::min(left + across.kernel, x.w)};
      const bool whole = rows_inside && inside.size() == across.kernel;
      for (Index i = whole ? padded - column_unit : 0; i < padded; i += lanes(Wide()))
        hn::StoreU(hn::Zero(Wide()), Wide(), patches + i);
      for (Index row = std::max<Index>(top, 0); row < std::min(top + down.kernel, x.h); ++row) {
        copy_run(storage, a.x, image + (row * x.w + inside.begin) * x.c, inside.size() * x.c,
                 patches + (row - top) * run + (inside.begin - left) * x.c);
      }
    }
  }
}

static void gather_patches(PatchArgs a, Range pixels, float* patches) {
  with_storage(
      a.type, [&](auto storage) RESIDUA_LAMBDA { gather_patches_of(storage, a, pixels, patches); });
}

/// Returns the output positions whose windows cover `input`.
inline Range windows_over(const Axis& axis, Index input, Index outputs) {
  const Index span = input + axis.pad_before;
  return {divide_up(std::max<Index>(span - axis.kernel + 1, 0), axis.stride),
          std::min(span / axis.stride + 1, outputs)};
}

template <class S>
HWY_INLINE void sum_patches_of(S storage, const PatchArgs& a, Range lines, const float* patches,
                               Index first) {
  const Axis down = a.window.vertical;
  const Axis across = a.window.horizontal;
  const Shape x = a.x_shape;
  const Shape y = a.y_shape;
  for (Index line = lines.begin; line < lines.end; ++line) {
    const Index h = line % x.h;
    const Index image = line / x.h * y.area() - first;
    const Range rows = windows_over(down, h, y.h);
    for (Index w = 0; w < x.w; ++w) {
      const Range columns = windows_over(across, w, y.w);
      for_lanes({0, x.c}, [&](auto d, Index c) RESIDUA_LAMBDA {
        auto sum = hn::Zero(d);
        for (Index row = rows.begin; row < rows.end; ++row) {
          for (Index column = columns.begin; column < columns.end; ++column) {
            const Index tap =
                (h - down.source(row, 0)) * across.kernel + w - across.source(column, 0);
            sum = hn::Add(sum, load(f32, d, patches,
                                    (image + row * y.w + column) * a.stride + tap * x.c + c));
          }
        }
        store(storage, d, sum, a.x, (line * x.w + w) * x.c + c);
      });
    }
  }
}

static void sum_patches_into_x(PatchArgs a, Range lines, const float* patches, Index first) {
  with_storage(a.type, [&](auto storage)
                           RESIDUA_LAMBDA { sum_patches_of(storage, a, lines, patches, first); });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
