#include "backend/cpu/fusion.h"
#include "backend/cpu/pointwise.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

/// Runs an Activate and a MaxPool a few lines at a time, so that the activation stays in the cache
/// and is never stored.
class ActivatedPool {
 public:
  ActivatedPool(const Graph& graph, const op::MaxPool& pool)
      : pool_{DType::f32, pool.window, graph[pool.x].shape, graph[pool.y].shape, {}, {}, {}},
        down_(pool.window.vertical),
        line_floats_(pool_.large.w * pool_.large.c),
        block_lines_(std::max<Index>(
            l2_cache_bytes() / 4 / (down_.stride * line_floats_ * size_of(DType::f32)), 1)),
        x_floats_(
            ScratchPlan::padded((block_lines_ * down_.stride + 2 * down_.kernel) * line_floats_)),
        buffer_floats_(x_floats_ + round_up(block_lines_ * pool_.small.w * pool_.small.c, 16)),
        parts_(parts_for(pool_.small.n * pool_.small.h, 4 * block_lines_)) {}

  [[nodiscard]] Index scratch_bytes() const {
    return thread_count() * buffer_floats_ * size_of(DType::f32);
  }

  void run(const RowSource& source, const RowSink& y, std::uint8_t* argmax, float* buffers) const {
    const Index height = pool_.small.h;
    parallel_parts(parts_, [&](Index part) {
      const Range own = share_of(pool_.small.n * height, part, parts_);
      for (Index first = own.begin; first < own.end;) {
        const Index end = std::min({own.end, first + block_lines_, round_up(first + 1, height)});
        const Index image = first / height;
        const Range pixels{first * pool_.small.w, end * pool_.small.w};
        float* buffer = buffers + thread_index() * buffer_floats_;
        float* pooled = y.place_for(pixels.begin, buffer + x_floats_);
        pool_lines(source, image, {first - image * height, end - image * height}, pooled,
                   argmax == nullptr ? nullptr : argmax + pixels.begin * pool_.small.c, buffer);
        y.store(pixels, {pooled, pool_.small.c});
        first = end;
      }
    });
  }

 private:
  void pool_lines(const RowSource& source, Index image, Range lines, float* y, std::uint8_t* argmax,
                  float* buffer) const {
    const Shape x = pool_.large;
    // Neighbouring blocks overlap in x, and both compute the shared lines. Only the block that owns
    // a line writes its ReLU mask, so that no two threads write the same bytes.
    const auto first_of = [&](Index line) {
      return line == pool_.small.h ? x.h : std::max<Index>(down_.source(line, 0), 0);
    };
    const Range own{first_of(lines.begin), first_of(lines.end)};
    const Index end = std::clamp(down_.source(lines.end - 1, down_.kernel), own.end, x.h);
    const auto pixel_at = [&](Index line) { return (image * x.h + line) * x.w; };
    // The block is pooled as if it were a whole image.
    PoolArgs block = pool_;
    block.source = source.rows({pixel_at(own.begin), pixel_at(end)},
                               {pixel_at(own.begin), pixel_at(own.end)}, buffer);
    block.result = y;
    block.argmax = argmax;
    block.large.h = end - own.begin;
    block.small.h = lines.size();
    block.window.vertical.pad_before = own.begin - down_.source(lines.begin, 0);
    max_pool(block, {0, lines.size()});
  }

  PoolArgs pool_;
  Axis down_;
  Index line_floats_;
  /// A block has this many lines of the pooled result.
  Index block_lines_;
  /// A thread's buffer holds a block of x, and then one of the result.
  Index x_floats_, buffer_floats_;
  Index parts_;
};

}  // namespace

Launch pooling_launch(const Graph& graph, const op::Activate& activate, const op::MaxPool& pool,
                      const op::Operands& operands) {
  const ActivatedPool work(graph, pool);
  const auto bind = [=, &graph](const Addresses& at, std::byte* scratch) -> Kernel {
    const DType type = graph[pool.x].type;
    const Index channels = graph[pool.x].shape.c;
    return [work, source = RowSource{{type, channels}, activate_args(graph, activate, at)},
            y = RowSink{{type, channels, at[pool.y]}}, argmax = at.as<std::uint8_t>(pool.argmax),
            buffers = reinterpret_cast<float*>(scratch)] { work.run(source, y, argmax, buffers); };
  };
  return {{activate, pool}, operands, work.scratch_bytes(), "residua", bind};
}

}  // namespace residua::cpu
