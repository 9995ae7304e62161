// The kernels for max and average pooling. A tap is one position in the window, numbered row by
// row.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

/// Returns the taps of one output position that lie inside an input of `size`.
HWY_INLINE Range taps_inside(const Axis& axis, Index output, Index size) {
  const Index origin = axis.source(output, 0);
  return {std::max<Index>(0, -origin), std::min(axis.kernel, size - origin)};
}

/// Returns the output positions whose windows cover one input position.
HWY_INLINE Range windows_over(const Axis& axis, Index input, Index outputs) {
  const Index padded = input + axis.pad_before;
  return {divide_up(std::max<Index>(0, padded - axis.kernel + 1), axis.stride),
          std::min(padded / axis.stride + 1, outputs)};
}

template <class S>
HWY_INLINE void max_pool_pixel(S storage, const PoolArgs& a, Index line, Index w) {
  const Axis& down = a.window.vertical;
  const Axis& across = a.window.horizontal;
  const Index h = line % a.small.h;
  const Range rows = taps_inside(down, h, a.large.h);
  const Range columns = taps_inside(across, w, a.large.w);
  const Index corner =
      (line / a.small.h * a.large.h + down.source(h, 0)) * a.large.w + across.source(w, 0);
  for_lanes({0, a.large.c}, [&](auto d, Index c) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> di;
    const auto tap = [&](Index r, Index s) HWY_ATTR {
      return hn::Set(di, static_cast<std::int32_t>(r * across.kernel + s));
    };
    auto best = hn::Set(d, -std::numeric_limits<float>::infinity());
    auto best_tap = tap(rows.begin, columns.begin);
    for (Index r = rows.begin; r < rows.end; ++r) {
      for (Index s = columns.begin; s < columns.end; ++s) {
        const auto x = load(storage, d, a.source, (corner + r * a.large.w + s) * a.large.c + c);
        const auto is_better = hn::Or(hn::Gt(x, best), hn::IsNaN(x));
        best = hn::IfThenElse(is_better, x, best);
        best_tap = hn::IfThenElse(hn::RebindMask(di, is_better), tap(r, s), best_tap);
      }
    }
    const Index i = (line * a.small.w + w) * a.small.c + c;
    store(storage, d, best, a.result, i);
    const hn::Rebind<std::uint8_t, decltype(d)> d8;
    if (a.argmax != nullptr) hn::StoreU(hn::DemoteTo(d8, best_tap), d8, a.argmax + i);
  });
}

template <class S>
HWY_INLINE void max_pool_gradient_pixel(S storage, const PoolArgs& a, Index line, Index w) {
  const Axis& down = a.window.vertical;
  const Axis& across = a.window.horizontal;
  const Index h = line % a.large.h;
  const Range rows = windows_over(down, h, a.small.h);
  const Range columns = windows_over(across, w, a.small.w);
  const Index first_line = line / a.large.h * a.small.h;
  for_lanes({0, a.large.c}, [&](auto d, Index c) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> di;
    const hn::Rebind<std::uint8_t, decltype(d)> d8;
    auto sum = hn::Zero(d);
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        const Index tap = (h - down.source(row, 0)) * across.kernel + w - across.source(column, 0);
        const Index i = ((first_line + row) * a.small.w + column) * a.small.c + c;
        const auto was_max = hn::Eq(hn::PromoteTo(di, hn::LoadU(d8, a.argmax + i)),
                                    hn::Set(di, static_cast<std::int32_t>(tap)));
        sum = hn::Add(
            sum, hn::IfThenElseZero(hn::RebindMask(d, was_max), load(storage, d, a.source, i)));
      }
    }
    store(storage, d, sum, a.result, (line * a.large.w + w) * a.large.c + c);
  });
}

static void max_pool(PoolArgs a, Range lines) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index line = lines.begin; line < lines.end; ++line) {
      for (Index w = 0; w < a.small.w; ++w) max_pool_pixel(storage, a, line, w);
    }
  });
}

static void max_pool_gradient(PoolArgs a, Range lines) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index line = lines.begin; line < lines.end; ++line) {
      for (Index w = 0; w < a.large.w; ++w) max_pool_gradient_pixel(storage, a, line, w);
    }
  });
}

static void global_average_pool(PoolArgs a, Range images) {
  const Index area = a.large.h * a.large.w;
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index n = images.begin; n < images.end; ++n) {
      for_lanes({0, a.large.c}, [=](auto d, Index c) HWY_ATTR {
        auto sum = hn::Zero(d);
        for (Index pixel = n * area; pixel < (n + 1) * area; ++pixel) {
          sum = hn::Add(sum, load(storage, d, a.source, pixel * a.large.c + c));
        }
        const auto mean = hn::Div(sum, hn::Set(d, static_cast<float>(area)));
        store(storage, d, mean, a.result, n * a.large.c + c);
      });
    }
  });
}

static void global_average_pool_gradient(PoolArgs a, Range images) {
  const Index area = a.large.h * a.large.w;
  const float share = 1 / static_cast<float>(area);
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index pixel = images.begin * area; pixel < images.end * area; ++pixel) {
      const Index image = pixel / area;
      for_lanes({0, a.large.c}, [=](auto d, Index c) HWY_ATTR {
        const auto dy = load(storage, d, a.source, image * a.large.c + c);
        store(storage, d, hn::Mul(dy, hn::Set(d, share)), a.result, pixel * a.large.c + c);
      });
    }
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
