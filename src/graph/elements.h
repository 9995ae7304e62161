#pragma once

#include <cstdint>
#include <cstring>

#include "base/half.h"
#include "graph/tensor.h"

// Slow, general access to one element of any type, for set-up and checking.
namespace residua {

template <class T>
T load_as(const void* data, Index index) {
  T value{};
  std::memcpy(&value, static_cast<const char*>(data) + index * Index{sizeof(T)}, sizeof(T));
  return value;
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
  const auto store = [&](auto narrow) {
    std::memcpy(static_cast<char*>(data) + index * Index{sizeof narrow}, &narrow, sizeof narrow);
  };
  switch (type) {
    case DType::f64:
      store(value);
      break;
    case DType::f32:
      store(static_cast<float>(value));
      break;
    case DType::bf16:
      store(to_bf16(static_cast<float>(value)));
      break;
    case DType::f16:
      store(to_f16(static_cast<float>(value)));
      break;
    case DType::u8:
      store(static_cast<std::uint8_t>(value));
      break;
  }
}

inline double round_to(DType type, double value) {
  double stored = 0;
  store_element(type, &stored, 0, value);
  return load_element(type, &stored, 0);
}

}  // namespace residua
