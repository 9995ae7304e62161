// Slow, general access to one element of any type, for set-up and checking.
#pragma once

#include <cstdint>

#include "base/half.h"
#include "graph/tensor.h"

namespace residua {

/// An element at any address, in memory of any type. Unlike std::memcpy it takes no local's
/// address, which under AddressSanitizer would cost an allocation for each element.
template <class T>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  T value;
};

template <class T>
T load_as(const void* data, Index index) {
  return static_cast<const Unaligned<T>*>(data)[index].value;
}

template <class T>
void store_as(void* data, Index index, T value) {
  static_cast<Unaligned<T>*>(data)[index].value = value;
}

inline double load_element(DType type, const void* data, Index index) {
  switch (type) {
    case DType::f64:
      return load_as<double>(data, index);
    case DType::f32:
      return load_as<float>(data, index);
    case DType::bf16:
      return from_bf16(load_as<std::uint16_t>(data, index));
    case DType::f16:
      return from_f16(load_as<std::uint16_t>(data, index));
    case DType::u8:
      break;
  }
  return load_as<std::uint8_t>(data, index);
}

inline void store_element(DType type, void* data, Index index, double value) {
  switch (type) {
    case DType::f64:
      store_as(data, index, value);
      break;
    case DType::f32:
      store_as(data, index, static_cast<float>(value));
      break;
    case DType::bf16:
      store_as(data, index, to_bf16(static_cast<float>(value)));
      break;
    case DType::f16:
      store_as(data, index, to_f16(static_cast<float>(value)));
      break;
    case DType::u8:
      store_as(data, index, static_cast<std::uint8_t>(value));
      break;
  }
}

inline double round_to(DType type, double value) {
  switch (type) {
    case DType::f64:
      return value;
    case DType::f32:
      return static_cast<float>(value);
    case DType::bf16:
      return from_bf16(to_bf16(static_cast<float>(value)));
    case DType::f16:
      return from_f16(to_f16(static_cast<float>(value)));
    case DType::u8:
      break;
  }
  return static_cast<std::uint8_t>(value);
}

}  // namespace residua
