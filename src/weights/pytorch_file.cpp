#include "weights/pytorch_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/binary.h"
#include "base/error.h"
#include "base/text.h"
#include "data/formats/tar.h"
#include "data/formats/zip.h"
#include "data/layout/names.h"
#include "weights/model_card.h"
#include "weights/pickled_tensors.h"
#include "weights/tensor_names.h"

namespace residua {
namespace {

constexpr Index max_pickle_bytes = Index{256} << 20;

struct StorageType {
  std::string_view name;
  const char* safetensors_name;
  Index bytes;
};

const StorageType& storage_type_named(std::string_view name) {
  static constexpr auto types = std::to_array<StorageType>({{"FloatStorage", "F32", 4},
                                                            {"HalfStorage", "F16", 2},
                                                            {"BFloat16Storage", "BF16", 2},
                                                            {"DoubleStorage", "F64", 8},
                                                            {"LongStorage", "I64", 8},
                                                            {"IntStorage", "I32", 4},
                                                            {"ShortStorage", "I16", 2},
                                                            {"CharStorage", "I8", 1},
                                                            {"ByteStorage", "U8", 1},
                                                            {"BoolStorage", "BOOL", 1}});
  const auto* found = std::ranges::find(types, name, &StorageType::name);
  if (found == types.end()) fail_data("tensors of {} are not supported", name.substr(0, 60));
  return *found;
}

/// A file's tensors, and a reader for the bytes of each storage.
struct SavedObject {
  std::vector<TensorGroup> groups;
  std::vector<std::string> classes;
  std::function<Bytes(const std::string& storage)> read_storage;
};

/// Since version 1.6, torch.save writes a zip archive with NAME/data.pkl and NAME/data/STORAGE.
SavedObject open_zip_form(const InputFile& file) {
  std::map<std::string, ZipMember> members;
  walk_zip(file, [&](std::string_view name, const ZipMember& member) {
    members.emplace(name.substr(name.find('/') + 1), member);
  });
  const bool is_script = members.contains("constants.pkl");
  const auto extract = [&file, members = std::move(members)](const std::string& name, Index limit) {
    if (!members.contains(name)) fail_data("the archive has no {}", name);
    return extract_zip_member(file, members.at(name), limit);
  };
  if (is_script) fail_data("it is a TorchScript program");
  Bytes order;
  std::ignore = data_error_from([&] { order = extract("byteorder", 16); });
  if (as_text(order) == "big") fail_data("big-endian tensors are not supported");
  const Bytes pickled = extract("data.pkl", max_pickle_bytes);
  const Pickle object(as_text(pickled));
  return {find_tensor_groups(object), class_names_in(object),
          [extract](const std::string& storage) {
            return extract("data/" + storage, max_weights_bytes);
          }};
}

/// Earlier versions write five pickles in a row: three of headers, the object, and the storages'
/// keys. Each storage then follows, after its number of elements.
SavedObject open_plain_form(const InputFile& file) {
  const Bytes start = file.read(0, std::min(file.size(), max_pickle_bytes));
  std::string_view rest = as_text(start);
  constexpr std::string_view magic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (rest.substr(0, 32).find(magic) == std::string_view::npos)
    fail_data("it is a pickle, but torch.save did not write it");
  for (int header = 0; header < 3; ++header) rest.remove_prefix(Pickle(rest).length());
  const Pickle object(rest);
  rest.remove_prefix(object.length());
  const Pickle keys(rest);
  const std::map<std::string, std::string> types = storage_types_in(object);
  std::map<std::string, Range> places;
  Index offset = std::ssize(start) - std::ssize(rest) + static_cast<Index>(keys.length());
  for (const Pickle::Value* key : keys.root().items) {
    const auto type = types.find(std::string(key->bytes));
    const auto count = number_at<Index>(as_text(file.read(offset, sizeof(Index))));
    offset += sizeof(Index);
    if (type == types.end() || count < 0 ||
        count > (file.size() - offset) / storage_type_named(type->second).bytes)
      fail_data("the file is cut short");
    const Index end = offset + count * storage_type_named(type->second).bytes;
    places[type->first] = {std::exchange(offset, end), end};
  }
  return {find_tensor_groups(object), class_names_in(object),
          [&file, places](const std::string& storage) {
            if (!places.contains(storage)) fail_data("a storage is missing");
            return file.read(places.at(storage).begin, places.at(storage).size());
          }};
}

/// Returns the number of elements, once it is sure that all lie within a storage of `length`.
Index checked_count(const PickledTensor& tensor, Index length) {
  Index count = 1;
  Index last = tensor.offset;
  bool sound = tensor.offset >= 0 && tensor.strides.size() == tensor.dimensions.size();
  for (std::size_t axis = 0; sound && axis < tensor.dimensions.size(); ++axis) {
    const Index size = tensor.dimensions[axis];
    Index reach = 0;
    sound = size >= 0 && tensor.strides[axis] >= 0 &&
            !__builtin_mul_overflow(count, size, &count) &&
            !__builtin_mul_overflow(std::max<Index>(size - 1, 0), tensor.strides[axis], &reach) &&
            !__builtin_add_overflow(last, reach, &last);
  }
  if (!sound || (count > 0 && last >= length))
    fail_data("{} lies outside its storage", tensor.name);
  return count;
}

/// Appends the elements in row-major order, which undoes a layout such as channels-last.
void append_elements(const PickledTensor& tensor, Index count, std::string_view storage,
                     Index width, std::string& into) {
  std::vector<Index> position(tensor.dimensions.size());
  for (Index done = 0, element = tensor.offset; done < count; ++done) {
    into.append(storage.substr(element * width, width));
    for (Index axis = std::ssize(position) - 1; axis >= 0; --axis) {
      if (++position[axis] < tensor.dimensions[axis]) {
        element += tensor.strides[axis];
        break;
      }
      element -= (std::exchange(position[axis], 0) - 1) * tensor.strides[axis];
    }
  }
}

/// Takes the largest network that is not an average of another, and warns of what is passed over.
const TensorGroup& choose_group(const std::vector<TensorGroup>& groups,
                                const std::filesystem::path& path, const Notices& notices) {
  const auto is_network = [](const TensorGroup& group) { return group.tensors.size() >= 20; };
  const TensorGroup& chosen = *std::ranges::max_element(groups, {}, [&](const TensorGroup& group) {
    return std::tuple(is_network(group), !names_an_averaged_copy(group.name), group.tensors.size());
  });
  std::vector<std::string> others;
  for (const TensorGroup& group : groups) {
    const auto is_weight = [](const PickledTensor& tensor) {
      return tensor.name.ends_with("weight") && tensor.dimensions.size() >= 2;
    };
    if (&group != &chosen && std::ranges::any_of(group.tensors, is_weight))
      others.push_back('"' + group.name + '"');
  }
  if (!others.empty())
    notices.warn(fmt::format(R"({}: the weights under "{}" are used, and not those under {}.)",
                             path.string(), chosen.name, some_of(others)));
  return chosen;
}

Bytes as_safetensors(std::vector<PickledTensor> tensors, const SavedObject& saved,
                     Index file_bytes) {
  // Tensors may share a storage or repeat its elements, but real weights do little of either.
  const Index most_bytes = std::min(max_weights_bytes, 4 * file_bytes + (Index{64} << 20));
  std::ranges::stable_sort(tensors, {}, &PickledTensor::storage);
  nlohmann::json header = nlohmann::json::object();
  if (!saved.classes.empty())
    header["__metadata__"][saved_classes_key] =
        nlohmann::json(saved.classes)
            .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  std::string elements;
  Bytes storage;
  Index unpacked_bytes = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const PickledTensor& tensor = tensors[i];
    if (i == 0 || tensor.storage != tensors[i - 1].storage)
      unpacked_bytes += std::ssize(storage = saved.read_storage(tensor.storage));
    const StorageType& type = storage_type_named(tensor.storage_type);
    const Index count = checked_count(tensor, std::ssize(storage) / type.bytes);
    const Index begin = std::ssize(elements);
    if (count > (most_bytes - begin) / type.bytes || unpacked_bytes > most_bytes)
      fail_data("its tensors expand past the limit of {}", format_bytes(most_bytes));
    if (header.contains(tensor.name) || tensor.name == "__metadata__") continue;
    append_elements(tensor, count, as_text(storage), type.bytes, elements);
    header[tensor.name] = {{"dtype", type.safetensors_name},
                           {"shape", tensor.dimensions},
                           {"data_offsets", {begin, elements.size()}}};
  }
  const std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  elements.insert(0, bytes_of(Index{std::ssize(text)}) + text);
  return {elements.begin(), elements.end()};
}

}  // namespace

bool is_pytorch_file(const std::filesystem::path& path) {
  const Bytes bytes = InputFile(path).read(0, 512);
  const std::string_view start = as_text(bytes);
  // A safetensors file may begin with any byte, but its ninth opens the header.
  if (start.size() > 8 && start[8] == '{') return false;
  return start.starts_with(zip_signature) || start.starts_with('\x80') ||
         begins_with_tar_header(start);
}

SafetensorsFile read_pytorch_file(const std::filesystem::path& path, const Notices& notices) {
  const InputFile file(path);
  Bytes converted;
  const auto problem = data_problem_from([&] {
    const Bytes start = file.read(0, 512);
    if (begins_with_tar_header(as_text(start)))
      fail_data("it is a tar archive, as PyTorch wrote before 2018");
    const SavedObject saved =
        as_text(start).starts_with(zip_signature) ? open_zip_form(file) : open_plain_form(file);
    if (saved.groups.empty()) fail_data("it holds no tensors under names");
    const TensorGroup& chosen = choose_group(saved.groups, path, notices);
    converted = as_safetensors(chosen.tensors, saved, file.size());
  });
  if (!problem) return {std::move(converted), path.string()};
  std::string cause = problem->cause.text();
  if (cause.ends_with('.')) cause.pop_back();
  // A cause that names its file goes on from that name.
  if (!problem->subject.file.empty() && cause.starts_with("is ")) cause.insert(0, "it ");
  fail_data(in_file(path), "cannot be read as PyTorch weights: {}.", cause,
            Remedy("Copy it again, or write it anew with torch.save(model.state_dict(), FILE)."));
}

}  // namespace residua
