// The kernels for max and average pooling. A tap is one position in the window, numbered row by
// row.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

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
  const Range rows = down.taps_inside(h, a.large.h);
  const Range columns = across.taps_inside(w, a.large.w);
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

/// Writes one pixel as a weighted sum of a rectangle of `source`, whose image has `width` columns
/// and begins at the line `first_line`.
template <class S, class Weight>
HWY_INLINE void sum_rectangle(S storage, const PoolArgs& a, Index pixel, Index first_line,
                              Index width, Range rows, Range columns, const Weight& weight) {
  for_lanes({0, a.large.c}, [&](auto d, Index c) RESIDUA_LAMBDA {
    auto sum = hn::Zero(d);
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        const Index i = ((first_line + row) * width + column) * a.large.c + c;
        sum = hn::MulAdd(load(storage, d, a.source, i), hn::Set(d, weight(row, column)), sum);
      }
    }
    store(storage, d, sum, a.result, pixel * a.large.c + c);
  });
}

/// Returns the inputs under the window of one output position.
HWY_INLINE Range inputs_under(const Axis& axis, Index output, Index size) {
  const Range taps = axis.taps_inside(output, size);
  return {axis.source(output, taps.begin), axis.source(output, taps.end)};
}

static void average_pool(PoolArgs a, Range lines) {
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index line = lines.begin; line < lines.end; ++line) {
      const Range rows = inputs_under(a.window.vertical, line % a.small.h, a.large.h);
      for (Index w = 0; w < a.small.w; ++w) {
        const Range columns = inputs_under(a.window.horizontal, w, a.large.w);
        const float share = 1 / static_cast<float>(rows.size() * columns.size());
        sum_rectangle(storage, a, line * a.small.w + w, line / a.small.h * a.large.h, a.large.w,
                      rows, columns, [=](Index, Index) { return share; });
      }
    }
  });
}

static void average_pool_gradient(PoolArgs a, Range lines) {
  const auto share = [window = a.window, x = a.large](Index row, Index column) {
    return 1 / static_cast<float>(window.vertical.taps_inside(row, x.h).size() *
                                  window.horizontal.taps_inside(column, x.w).size());
  };
  with_storage(a.type, [=](auto storage) HWY_ATTR {
    for (Index line = lines.begin; line < lines.end; ++line) {
      const Range rows = windows_over(a.window.vertical, line % a.large.h, a.small.h);
      for (Index w = 0; w < a.large.w; ++w) {
        const Range columns = windows_over(a.window.horizontal, w, a.small.w);
        const auto sum = [&](const auto& weight) RESIDUA_LAMBDA {
          sum_rectangle(storage, a, line * a.large.w + w, line / a.large.h * a.small.h, a.small.w,
                        rows, columns, weight);
        };
        // If the corner windows lie wholly inside the image, then so do all between them.
        const float whole =
            1 / static_cast<float>(a.window.vertical.kernel * a.window.horizontal.kernel);
        if (share(rows.begin, columns.begin) == whole &&
            share(rows.end - 1, columns.end - 1) == whole) {
          sum([=](Index, Index) { return whole; });
        } else {
          sum(share);
        }
      }
    }
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
