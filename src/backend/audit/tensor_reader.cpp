#include "backend/audit/tensor_reader.h"

#include <atomic>
#include <deque>

namespace residua {

/// Caches one tensor as pages of neighbouring elements and as columns of one channel. Each is
/// downloaded when it is first read.
class TensorReader::Pieces {
 public:
  Pieces(TensorReader& reader, const Tensor& tensor, const std::byte* address)
      : reader_(reader),
        tensor_(tensor),
        address_(address),
        // One sample reads a whole filter, but only a few pixels of an activation.
        page_length_(tensor.persistent() ? 4096 : 512),
        pages_(divide_up(tensor.shape.elements(), page_length_)),
        columns_(tensor.shape.n > 1 ? tensor.shape.c : 0) {}

  const reference::Element element = [this](Index index) {
    return reader_.access_ == Access::by_channel && !columns_.empty() ? from_column(index)
                                                                      : from_page(index);
  };

 private:
  using Slot = std::atomic<const std::byte*>;

  double from_page(Index index) {
    const Index page = index / page_length_;
    const Index first = page * page_length_;
    const Index bytes = std::min(page_length_, tensor_.shape.elements() - first) * width();
    const std::byte* values = fetched(pages_[page], bytes, [&](std::byte* host) {
      reader_.backend_.download(host, address_ + first * width(), bytes);
    });
    return load_element(tensor_.type, values, index - first);
  }

  double from_column(Index index) {
    const Index channel = index % tensor_.shape.c;
    const Strided column{tensor_.shape.rows(), width(), tensor_.shape.c * width()};
    const std::byte* values =
        fetched(columns_[channel], column.count * column.width, [&](std::byte* host) {
          reader_.backend_.download_strided(host, address_ + channel * width(), column);
        });
    return load_element(tensor_.type, values, index / tensor_.shape.c);
  }

  template <class Download>
  const std::byte* fetched(Slot& slot, Index bytes, const Download& download) {
    if (const std::byte* values = slot.load()) return values;
    const std::scoped_lock lock(reader_.downloading_);
    if (slot.load() == nullptr) {
      std::byte* values = storage_.emplace_back(bytes).data();
      download(values);
      slot.store(values);
    }
    return slot.load();
  }

  [[nodiscard]] Index width() const { return size_of(tensor_.type); }

  TensorReader& reader_;
  const Tensor& tensor_;
  const std::byte* address_;
  Index page_length_;
  std::vector<Slot> pages_, columns_;
  std::deque<std::vector<std::byte>> storage_;
};

TensorReader::TensorReader(Backend& backend, const Program& program, bool sampling)
    : backend_(backend), program_(program), sampling_(sampling) {}

TensorReader::~TensorReader() = default;

reference::Source TensorReader::locate(TensorId id) {
  constexpr Index cheap_to_copy = Index{64} << 10;
  const Tensor& tensor = (*program_.graph)[id];
  if (copies_.contains(id)) return {copy(id)};
  if (backend_.shares_host_memory())
    return {program_.addresses[id], nullptr, program_.addresses.gap(id)};
  if (!sampling_ || tensor.bytes() <= cheap_to_copy) return {copy(id)};
  std::unique_ptr<Pieces>& pieces = pieces_[id];
  if (!pieces) pieces = std::make_unique<Pieces>(*this, tensor, program_.addresses[id]);
  return {nullptr, &pieces->element};
}

const void* TensorReader::copy(TensorId id) {
  const Index bytes = (*program_.graph)[id].bytes();
  const auto [entry, is_new] = copies_.try_emplace(id, bytes);
  if (is_new) backend_.download(entry->second.data(), program_.addresses[id], bytes);
  return entry->second.data();
}

}  // namespace residua
