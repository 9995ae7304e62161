#pragma once

#include <initializer_list>
#include <string>

#include "backend/opencl/memory.h"
#include "backend/opencl/programs.h"

namespace residua::opencl {

/// Kernels count in 32 bits; only their addresses have 64.
[[nodiscard]] cl_int counted(Index count);

/// An address becomes a kernel's PLACE, a whole number an int, and a real one a float.
class Argument {
 public:
  Argument(const std::byte* address) : address_(address) {}

  template <class Value>
    requires(!std::is_pointer_v<Value> && !std::is_null_pointer_v<Value>)
  Argument(const Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      keep(counted(static_cast<Index>(value)));
    } else if constexpr (std::is_floating_point_v<Value>) {
      keep(static_cast<float>(value));
    } else {
      keep(value);
    }
  }

  /// Sets the kernel's arguments from `position` on, and moves that past them.
  void set(cl_kernel kernel, cl_uint& position, const Memory& memory) const;

 private:
  template <class Value>
  void keep(const Value& value) {
    bytes_.assign(reinterpret_cast<const char*>(&value), sizeof value);
  }

  const std::byte* address_ = nullptr;
  std::string bytes_;
};

/// The kernels of one file, for one type of activations.
struct KernelFile {
  using Arguments = std::initializer_list<Argument>;

  const Queue& queue;
  const Memory& memory;
  Programs& programs;
  std::string_view file;
  DType stored;

  [[nodiscard]] Kernel on_groups(const char* name, Index groups, Arguments arguments) const;
  [[nodiscard]] Kernel on_items(const char* name, Index items, Arguments arguments) const;
  /// An item for each eight channels. The kernel gets the items and the channels first.
  [[nodiscard]] Kernel on_octets(const char* name, Shape shape, Arguments arguments) const;

 private:
  [[nodiscard]] Kernel bind(const char* name, Index groups, Arguments first, Arguments rest) const;
};

}  // namespace residua::opencl
