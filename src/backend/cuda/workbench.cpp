#include "backend/cuda/workbench.h"

#include <array>
#include <cmath>

#include "backend/cuda/adapters.h"
#include "graph/elements.h"

namespace residua::cuda {
namespace {

std::array<Range, 2> ends_in_bytes(const Tensor& tensor) {
  const Index length =
      std::min<Index>(divide_up(tensor.shape.elements(), 2), 1 << 14) * size_of(tensor.type);
  return {{{0, length}, {tensor.bytes() - length, tensor.bytes()}}};
}

}  // namespace

std::byte* Workbench::blank(Index bytes) {
  return memory_.emplace_back(gpu_->allocate(bytes)).get();
}

std::byte* Workbench::noise(const Tensor& tensor) {
  std::byte* values = blank(tensor.bytes());
  const auto seed = static_cast<std::uint32_t>(memory_.size());
  const bool table = tensor.shape.n == 1 && tensor.shape.h == 1;
  // A table's values serve as scales and shifts, and must let the ReLU cut off some inputs but not
  // all.
  noise_kernel(gpu_->stream(), tensor, seed, table ? 0.25F : -1.5F, table ? 0.5F : 1.5F, values)();
  return values;
}

std::vector<double> Workbench::excerpt(const Tensor& tensor, const std::byte* address) {
  std::vector<double> values;
  for (const Range end : ends_in_bytes(tensor)) {
    std::vector<std::byte> bytes(end.size());
    gpu_->download(bytes.data(), address + end.begin, end.size());
    for (Index i = 0; i < end.size() / size_of(tensor.type); ++i) {
      values.push_back(load_element(tensor.type, bytes.data(), i));
    }
  }
  return values;
}

void Workbench::spoil(const Tensor& tensor, std::byte* address) {
  if (tensor.type != DType::f64) {
    noise_kernel(gpu_->stream(), tensor, 0, NAN, NAN, address)();
    return;
  }
  // The noise kernel cannot write f64, which only small tables of sums use.
  const std::vector<std::byte> nans(tensor.bytes(), std::byte{0xff});
  gpu_->upload(address, nans.data(), tensor.bytes());
}

bool agree(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::all_of(std::array{0, 1}, [&](Index end) {
    const Range half = share_of(std::ssize(a), end, 2);
    double difference = 0;
    double size = 0;
    for (Index i = half.begin; i < half.end; ++i) {
      difference += (a[i] - b[i]) * (a[i] - b[i]);
      size += a[i] * a[i];
    }
    return std::isfinite(size) && std::sqrt(difference) <= 0.01 * std::sqrt(size);
  });
}

}  // namespace residua::cuda
