#include "backend/cpu/fused_launch.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "graph/uses.h"

namespace residua::cpu {
namespace {

/// A few lines at a time, so that the activation stays in the cache and is never stored.
class ActivatedPool {
 public:
  ActivatedPool(const Graph& graph, const op::MaxPool& pool)
      : pool_{DType::f32, pool.window, graph[pool.x].shape, graph[pool.y].shape, {}, {}, {}},
        down_(pool.window.vertical),
        line_floats_(pool_.large.w * pool_.large.c),
        lines_(std::max<Index>(
            l2_cache_bytes() / 4 / (down_.stride * line_floats_ * size_of(DType::f32)), 1)),
        room_floats_(
            ScratchPlan::padded((lines_ * down_.stride + 2 * down_.kernel) * line_floats_)),
        parts_(thread_count()) {}

  [[nodiscard]] Index scratch_bytes() const { return parts_ * room_floats_ * size_of(DType::f32); }

  void run(const RowSource& source, float* y, std::uint8_t* argmax, float* rooms) const {
    const Index height = pool_.small.h;
    parallel_parts(parts_, [&](Index part) {
      const Range own = share_of(pool_.small.n * height, part, parts_);
      for (Index first = own.begin; first < own.end;) {
        const Index end = std::min({own.end, first + lines_, round_up(first + 1, height)});
        const Index image = first / height;
        const Index before = first * pool_.small.w * pool_.small.c;
        pool_lines(source, image, {first - image * height, end - image * height}, y + before,
                   argmax == nullptr ? nullptr : argmax + before, rooms + part * room_floats_);
        first = end;
      }
    });
  }

 private:
  void pool_lines(const RowSource& source, Index image, Range lines, float* y, std::uint8_t* argmax,
                  float* room) const {
    const Shape x = pool_.large;
    // Each line of x has one owner, which writes its mask.
    const auto first_of = [&](Index line) {
      return line == pool_.small.h ? x.h : std::max<Index>(down_.source(line, 0), 0);
    };
    const Range own{first_of(lines.begin), first_of(lines.end)};
    const Index end = std::clamp(down_.source(lines.end - 1, down_.kernel), own.end, x.h);
    const auto pixel_at = [&](Index line) { return (image * x.h + line) * x.w; };
    PoolArgs some = pool_;
    some.source = source.rows({pixel_at(own.begin), pixel_at(end)},
                              {pixel_at(own.begin), pixel_at(own.end)}, room);
    some.result = y;
    some.argmax = argmax;
    some.large.h = end - own.begin;
    some.small.h = lines.size();
    some.window.vertical.pad_before = own.begin - down_.source(lines.begin, 0);
    max_pool(some, {0, lines.size()});
  }

  PoolArgs pool_;
  Axis down_;
  Index line_floats_;
  /// Of the result.
  Index lines_;
  Index room_floats_, parts_;
};

Launch pooling_launch(const Graph& graph, const op::Activate& activate, const op::MaxPool& pool) {
  const ActivatedPool work(graph, pool);
  const auto bind = [=, channels = graph[pool.x].shape.c](const Addresses& at,
                                                          std::byte* scratch) -> Kernel {
    return [work, source = RowSource{channels, nullptr, activation_args(activate, channels, at)},
            y = at.as<float>(pool.y), argmax = at.as<std::uint8_t>(pool.argmax),
            rooms = reinterpret_cast<float*>(scratch)] { work.run(source, y, argmax, rooms); };
  };
  op::Operands touched{operands_of(activate).reads, operands_of(pool).writes};
  if (activate.mask) touched.writes.push_back(activate.mask);
  return {{activate, pool}, touched, work.scratch_bytes(), "residua", bind};
}

}  // namespace

void fuse_pooling(const Graph& graph, std::vector<Launch>& launches) {
  if (graph.precision() != Precision::fp32) return;
  const Uses uses(graph);
  for (std::size_t i = 1; i < launches.size(); ++i) {
    const auto* activate = uses.get<op::Activate>(i - 1);
    const auto* pool = uses.get<op::MaxPool>(i);
    if (activate == nullptr || pool == nullptr || pool->x != activate->y ||
        launches[i - 1].ops.size() != 1 || uses.readers(pool->x).size() != 1 ||
        graph[pool->x].persistent())
      continue;
    launches[i] = pooling_launch(graph, *activate, *pool);
    launches[i - 1].ops.clear();
  }
}

}  // namespace residua::cpu
