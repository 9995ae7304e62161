// Plans all device memory before any is allocated. Transient tensors and the launches' scratch
// share one arena, placed by lifetime (graph/arena.h). The plan works on launches and not on
// operations, so a value that stays inside a fused kernel takes no memory.
//
// Programs run one at a time and keep nothing in the arena, so they all use the same one. Whatever
// must survive a program has to be in a persistent buffer, or the next program will overwrite it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace residua {

/// The byte offsets in the arena of one program's transient tensors and scratch.
struct ProgramLayout {
  /// Each tensor has an entry, which is 0 if the tensor is persistent or never stored.
  std::vector<Index> tensor_offsets;
  /// These are the values of Addresses::gap().
  std::vector<Index> tensor_gaps;
  /// Each launch has an entry.
  std::vector<Index> scratch_offsets;
  Index arena_bytes = 0;
};

/// Places a program in the arena. A tensor lives from the launch that writes it to the last that
/// reads it. A launch's first output reuses the memory of an overwritable input of the same size,
/// if no later launch reads that input. A part of a concatenation lies inside it, if its launches
/// allow that.
[[nodiscard]] ProgramLayout lay_out_program(const Graph& graph, std::span<const Launch> launches);

/// The memory of several programs that take turns in one arena over the same persistent buffers.
struct MemoryPlan {
  std::map<std::string, Index, std::less<>> buffer_bytes;
  Index arena_bytes = 0;

  /// Grows the arena and the buffers to what this program needs.
  void include(const Graph& graph, const ProgramLayout& layout);
  [[nodiscard]] Index total_bytes() const;
};

/// Returns the memory that the graphs would take on `backend`, and allocates none of it.
[[nodiscard]] MemoryPlan plan_memory(Backend& backend, std::span<const Graph> graphs);
/// Estimates the least that any back end could take: with no scratch, every region fused, and every
/// output written in place. It works even for sizes that a library would refuse.
[[nodiscard]] MemoryPlan plan_least_memory(std::span<const Graph> graphs);

}  // namespace residua
