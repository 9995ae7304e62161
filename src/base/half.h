#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// These convert between float and the bits of bfloat16 and IEEE half. Narrowing rounds to nearest,
// ties to even. The 112 below is the difference between the exponent biases, 127 and 15.
namespace residua {

inline float from_bf16(std::uint16_t bits) {
  return __builtin_bit_cast(float, std::uint32_t{bits} << 16U);
}

inline std::uint16_t to_bf16(float value) {
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = __builtin_bit_cast(std::uint32_t, value);
  return static_cast<std::uint16_t>((bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
}

inline float from_f16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  float value = std::numeric_limits<float>::quiet_NaN();
  if (magnitude == 0x7c00U) value = std::numeric_limits<float>::infinity();
  if (magnitude < 0x7c00U) value = __builtin_bit_cast(float, (magnitude << 13U) + (112U << 23U));
  if (magnitude < 0x0400U) value = static_cast<float>(magnitude) * 0x1p-24F;
  return (bits & 0x8000U) != 0 ? -value : value;
}

inline std::uint16_t to_f16(float value) {
  if (std::isnan(value)) return 0x7e00;
  const float magnitude = std::fabs(value);
  std::uint32_t narrow = 0x7c00U;
  if (magnitude < 0x1p-14F) {
    narrow = static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else if (magnitude < 65520.0F) {
    const std::uint32_t bits = __builtin_bit_cast(std::uint32_t, magnitude) - (112U << 23U);
    narrow = (bits + 0xfffU + ((bits >> 13U) & 1U)) >> 13U;
  }
  return static_cast<std::uint16_t>(std::signbit(value) ? narrow | 0x8000U : narrow);
}

}  // namespace residua
