// Compiles the files under kernels/ at run time, and binds their kernels to arguments.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "backend/opencl/memory.h"

namespace residua::opencl {

/// Compiles each file under kernels/ when it is first needed, and caches the binary on disk.
class Programs {
 public:
  explicit Programs(const Queue& queue) : queue_(queue) {}

  /// `stored` is the activations' type.
  [[nodiscard]] cl_program get(std::string_view file, DType stored);

 private:
  [[nodiscard]] Owned<cl_program> build(std::string_view file, DType stored) const;

  const Queue& queue_;
  std::map<std::pair<std::string, DType>, Owned<cl_program>> built_;
};

/// Converts a count for the kernels, whose indices have 32 bits. One that is too large is a usage
/// error.
[[nodiscard]] cl_int checked_int(Index count);

/// A kernel's argument. An address becomes the buffer and offset of a TENSOR (kernels/common.cl),
/// an integer becomes an int, a real number a float, and a struct is copied as it is.
class Argument {
 public:
  Argument(const std::byte* address) : address_(address) {}

  template <class Value>
    requires(!std::is_pointer_v<Value> && !std::is_null_pointer_v<Value>)
  Argument(const Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      keep(checked_int(static_cast<Index>(value)));
    } else if constexpr (std::is_floating_point_v<Value>) {
      keep(static_cast<float>(value));
    } else {
      keep(value);
    }
  }

  /// Sets the kernel's one or two arguments at `position`, and advances `position` past them.
  void set(cl_kernel kernel, cl_uint& position, const Memory& memory) const;

 private:
  template <class Value>
  void keep(const Value& value) {
    bytes_.assign(reinterpret_cast<const char*>(&value), sizeof value);
  }

  const std::byte* address_ = nullptr;
  std::string bytes_;
};

/// Binds the kernels of one .cl file, compiled for one type of activations, by name.
struct KernelFile {
  using Arguments = std::initializer_list<Argument>;

  const Queue& queue;
  const Memory& memory;
  Programs& programs;
  std::string_view file;
  DType stored;

  [[nodiscard]] Kernel on_groups(const char* name, Index groups, Arguments arguments) const;
  [[nodiscard]] Kernel on_items(const char* name, Index items, Arguments arguments) const;
  /// Starts a work-item for each eight channels of each pixel. The number of items and of channels
  /// are passed before `arguments`.
  [[nodiscard]] Kernel on_octets(const char* name, Shape shape, Arguments arguments) const;

 private:
  [[nodiscard]] Kernel bind(const char* name, Index groups, Arguments first, Arguments rest) const;
};

}  // namespace residua::opencl
