#include "diagnose/memory.h"

#include <cstring>
#include <numeric>

#include "backend/runtime.h"
#include "base/random.h"
#include "base/stopwatch.h"

namespace residua {
namespace {

constexpr Index piece_bytes = Index{32} << 20;

/// Each sample repeats `work` for long enough that the wait for the device hardly counts.
std::vector<double> sample_bandwidth(Backend& backend, const Kernel& work, Index bytes) {
  const auto seconds_of = [&](Index repeats) {
    const Stopwatch clock;
    for (Index i = 0; i < repeats; ++i) work();
    backend.synchronize();
    return clock.seconds() / static_cast<double>(repeats);
  };
  constexpr double sample_seconds = 0.02;
  std::ignore = seconds_of(1);
  const auto repeats = static_cast<Index>(std::clamp(sample_seconds / seconds_of(1), 1.0, 1000.0));
  std::vector<double> samples(bandwidth_samples);
  for (double& sample : samples) sample = static_cast<double>(bytes) / seconds_of(repeats);
  return samples;
}

}  // namespace

Index count_memory_errors(Backend& backend, Index bytes) {
  std::vector<DeviceMemory> pieces(divide_up(bytes, piece_bytes));
  const auto size_of_piece = [&](Index piece) {
    return std::min(piece_bytes, bytes - piece * piece_bytes);
  };
  for (Index piece = 0; piece < std::ssize(pieces); ++piece)
    pieces[piece] = backend.allocate(size_of_piece(piece));
  // Each piece starts one word further into the pattern, and all are written before any is read. So
  // two addresses that lead to the same cell show too.
  std::vector<std::uint64_t> pattern(divide_up(size_of_piece(0), 8) + pieces.size());
  Random random(0, Purpose::checking);
  for (std::uint64_t& word : pattern) word = random.bits();
  std::vector<char> found(size_of_piece(0));
  Index wrong = 0;
  for (int pass = 0; pass < 2; ++pass) {
    for (Index piece = 0; piece < std::ssize(pieces); ++piece)
      backend.upload(pieces[piece].get(), &pattern[piece], size_of_piece(piece));
    for (Index piece = 0; piece < std::ssize(pieces); ++piece) {
      const Index size = size_of_piece(piece);
      const auto* written = reinterpret_cast<const char*>(&pattern[piece]);
      backend.download(found.data(), pieces[piece].get(), size);
      if (std::memcmp(found.data(), written, size) == 0) continue;
      wrong += std::transform_reduce(written, written + size, found.data(), Index{0}, std::plus(),
                                     std::not_equal_to());
    }
    for (std::uint64_t& word : pattern) word = ~word;
  }
  return wrong;
}

std::vector<double> time_memory(Backend& backend, Index bytes) {
  const Index count = bytes / size_of(DType::f32);
  Graph graph(Precision::fp32);
  graph.add(op::Blend{
      graph.flat("source", count), graph.flat("share", 1), {}, graph.flat("target", count)});
  Runtime runtime(backend, {graph});
  // Pages that have never been written may all be the system's one page of zeros.
  const std::vector<float> ones(count, 1);
  runtime.upload("source", 0, ones.data(), count * size_of(DType::f32));
  return sample_bandwidth(backend, runtime.program(0).replay, 3 * bytes);
}

std::vector<double> time_uploads(Backend& backend, Index bytes) {
  const DeviceMemory target = backend.allocate(bytes);
  return sample_bandwidth(backend, backend.make_bulk_upload(target.get(), bytes), bytes);
}

}  // namespace residua
