// Helpers that all vector kernels share: loops over lanes, and loads and stores of 16-bit types and
// of masks. The guard toggles, because Highway includes this once per instruction set.
#if defined(RESIDUA_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RESIDUA_CPU_LANES_INL_H
#undef RESIDUA_CPU_LANES_INL_H
#else
#define RESIDUA_CPU_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/half.h"
#include "graph/tensor.h"

#ifndef RESIDUA_LAMBDA
/// Marks a lambda that handles vectors and must be inlined.
#define RESIDUA_LAMBDA HWY_ATTR __attribute__((always_inline))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of a declaration.
/// Defines a function that calls its namesake for the processor's best instruction set.
#define RESIDUA_DISPATCH(Result, name, parameters, arguments) \
  HWY_EXPORT(name);                                           \
  Result name parameters { return HWY_DYNAMIC_DISPATCH(name) arguments; }
// NOLINTEND(bugprone-macro-parentheses)
#endif

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A vector has at most 16 lanes, so that its mask is two bytes and 16 channels fill it.
using Wide = hn::CappedTag<float, 16>;
using Half = hn::CappedTag<float, 8>;
using Single = hn::CappedTag<float, 1>;

template <class D>
HWY_INLINE Index lanes(D d) {
  return static_cast<Index>(hn::Lanes(d));
}

/// Calls `body(d, i)` over a range, with whole vectors and then lane by lane for the rest. Many
/// networks have channels in multiples of eight, so eight lanes of the rest go together.
template <class Body>
HWY_INLINE void for_lanes(Range range, const Body& body) {
  Index rest = range.end - range.size() % lanes(Wide());
  for (Index i = range.begin; i < rest; i += lanes(Wide())) body(Wide(), i);
  if constexpr (hn::MaxLanes(Wide()) == 16) {
    if (range.end - rest >= 8) body(Half(), std::exchange(rest, rest + 8));
  }
  for (Index i = rest; i < range.end; ++i) body(Single(), i);
}

template <Index first, class Offsets>
struct Unrolled;

// This is a fold and not a recursion, because GCC optimizes each level of inlined calls anew.
template <Index first, Index... offsets>
struct Unrolled<first, std::integer_sequence<Index, offsets...>> {
  template <class Body>
  HWY_INLINE void operator()([[maybe_unused]] const Body& body) const {
    (body(std::integral_constant<Index, first + offsets>()), ...);
  }
};

/// `unrolled<count>(body)` calls `body` with each number in [first, count) as a compile-time
/// constant, so that the arrays which it indexes stay in registers.
template <Index count, Index first = 0>
inline constexpr Unrolled<first, std::make_integer_sequence<Index, count - first>> unrolled;

/// Hides a value from the optimizer, which would otherwise compute all of a tile's addresses in
/// advance and run out of registers.
template <class T>
HWY_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Returns the indices that gather floats which lie `stride` apart.
HWY_INLINE hn::Vec<hn::RebindToSigned<Wide>> lanes_apart(Index stride) {
  const hn::RebindToSigned<Wide> d;
  return hn::Mul(hn::Iota(d, 0), hn::Set(d, static_cast<std::int32_t>(stride)));
}

template <DType type>
using Storage = std::integral_constant<DType, type>;
inline constexpr Storage<DType::f32> f32;

/// Calls `body` with the activations' type as a compile-time constant.
template <class Body>
HWY_INLINE void with_storage(DType type, const Body& body) {
  if (type == DType::bf16) {
    body(Storage<DType::bf16>());
  } else if (type == DType::f16) {
    body(Storage<DType::f16>());
  } else {
    body(f32);
  }
}

// Highway 1.0 converts fp16 correctly only where the hardware does it.
inline constexpr bool has_f16_instructions = HWY_ARCH_ARM_A64 || HWY_TARGET <= HWY_AVX2;

template <DType type, class D>
HWY_INLINE hn::Vec<D> load(Storage<type> /*storage*/, D d, const void* data, Index i) {
  const auto* halves = static_cast<const std::uint16_t*>(data);
  if constexpr (type == DType::f32) {
    return hn::LoadU(d, static_cast<const float*>(data) + i);
  } else if constexpr (type == DType::bf16) {
    const auto narrow = hn::LoadU(hn::Rebind<std::uint16_t, D>(), halves + i);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), narrow)));
  } else if constexpr (has_f16_instructions) {
    const auto narrow = hn::LoadU(hn::Rebind<std::uint16_t, D>(), halves + i);
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), narrow));
  } else {
    std::array<float, 16> wide{};
    for (Index lane = 0; lane < lanes(d); ++lane) wide[lane] = from_f16(halves[i + lane]);
    return hn::LoadU(d, wide.data());
  }
}

template <DType type, class D>
HWY_INLINE void store(Storage<type> /*storage*/, D d, hn::Vec<D> value, void* data, Index i) {
  auto* halves = static_cast<std::uint16_t*>(data);
  const hn::Rebind<std::uint16_t, D> d16;
  if constexpr (type == DType::f32) {
    hn::StoreU(value, d, static_cast<float*>(data) + i);
  } else if constexpr (type == DType::bf16) {
    // This rounds to nearest even by hand, because Highway 1.0 truncates.
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::BitCast(du, value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, odd), hn::Set(du, 0x7fff)));
    const auto result =
        hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(value)), hn::Set(du, 0x7fc0), rounded);
    hn::StoreU(hn::DemoteTo(d16, hn::BitCast(hn::RebindToSigned<D>(), result)), d16, halves + i);
  } else if constexpr (has_f16_instructions) {
    const auto narrow = hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), value);
    hn::StoreU(hn::BitCast(d16, narrow), d16, halves + i);
  } else {
    std::array<float, 16> wide{};
    hn::StoreU(value, d, wide.data());
    for (Index lane = 0; lane < lanes(d); ++lane) halves[i + lane] = to_f16(wide[lane]);
  }
}

/// Loads the mask of a vector of channels that begins at `c`, from one pixel's bits.
template <class D>
HWY_INLINE hn::Mask<D> load_mask(D d, const std::uint8_t* pixel, Index c) {
  std::array<std::uint8_t, 8> bits{};
  if (lanes(d) >= 8) {
    std::memcpy(bits.data(), pixel + c / 8, lanes(d) / 8);
  } else {
    bits[0] = static_cast<std::uint8_t>(pixel[c / 8] >> (c % 8));
  }
  return hn::LoadMaskBits(d, bits.data());
}

/// A pixel's channels must be stored in rising order, since the first channel in a byte clears the
/// rest.
template <class D>
HWY_INLINE void store_mask(D d, hn::Mask<D> mask, std::uint8_t* pixel, Index c) {
  std::array<std::uint8_t, 8> bits{};
  hn::StoreMaskBits(d, mask, bits.data());
  if (lanes(d) >= 8) {
    std::memcpy(pixel + c / 8, bits.data(), lanes(d) / 8);
  } else {
    const int earlier = c % 8 == 0 ? 0 : pixel[c / 8];
    pixel[c / 8] = static_cast<std::uint8_t>(earlier | (bits[0] << (c % 8)));
  }
}

template <class D>
HWY_INLINE float sum_of(D d, hn::Vec<D> value) {
  return hn::GetLane(hn::SumOfLanes(d, value));
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
