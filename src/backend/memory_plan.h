#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace residua {

/// Where one program's transient tensors and scratch lie in the arena.
struct ProgramLayout {
  /// By tensor index; meaningless for persistent tensors.
  std::vector<Index> tensor_offsets;
  /// By launch.
  std::vector<Index> scratch_offsets;
  Index arena_bytes = 0;
};

/// A tensor lives from the launch that writes it to the last that reads it. Where a launch allows
/// it, its output takes the place of an input that dies there.
[[nodiscard]] ProgramLayout lay_out_program(const Graph& graph, std::span<const Launch> launches);

/// The memory of several programs that take turns in one arena over the same persistent buffers.
struct MemoryPlan {
  std::map<std::string, Index, std::less<>> buffer_bytes;
  Index arena_bytes = 0;

  void include(const Graph& graph, const ProgramLayout& layout);
  [[nodiscard]] Index total_bytes() const;
};

/// What the graphs would take on `backend`. Allocates none of it.
[[nodiscard]] MemoryPlan plan_memory(Backend& backend, std::span<const Graph> graphs);
/// The same without any back end's scratch. It holds for sizes that no library would accept.
[[nodiscard]] MemoryPlan plan_memory_without_scratch(std::span<const Graph> graphs);

}  // namespace residua
