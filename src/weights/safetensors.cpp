#include "weights/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/binary.h"
#include "base/checksum.h"
#include "base/error.h"
#include "graph/elements.h"

namespace residua {
namespace {

constexpr Index length_bytes = 8;
constexpr Index max_header_bytes = 100'000'000;  // This is the format's own limit.
constexpr const char* metadata_key = "__metadata__";

std::optional<DType> float_type(std::string_view name) {
  if (name == "F64") return DType::f64;
  if (name == "F32") return DType::f32;
  if (name == "F16") return DType::f16;
  if (name == "BF16") return DType::bf16;
  return std::nullopt;
}

[[noreturn]] void fail_damaged(const std::string& origin, std::string_view cause) {
  fail_data(in_file(origin), "damaged safetensors file ({}).", cause,
            Remedy("Copy or download it again."));
}

void refuse_other_formats(std::string_view contents, const std::string& origin) {
  if (contents.size() > length_bytes && contents[length_bytes] == '{') return;
  if (contents.starts_with("version https://git-lfs")) {
    fail_data(in_file(origin), "is a Git LFS pointer, not the weights.",
              Remedy("Run git lfs pull."));
  }
  fail_data(
      in_file(origin), "{}.", contents.empty() ? "the file is empty" : "not a safetensors file",
      Remedy("Give a .safetensors file, such as the one that train writes, or one of torch.save."));
}

bool size_matches(const SafetensorsFile::Entry& entry, DType type) {
  Index bytes = size_of(type);
  for (const Index size : entry.dimensions) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return false;
  }
  return bytes == entry.bytes.size();
}

}  // namespace

SafetensorsFile::SafetensorsFile(Bytes contents, std::string origin)
    : contents_(std::move(contents)), origin_(std::move(origin)) {
  parse(std::ssize(contents_));
}

SafetensorsFile SafetensorsFile::read(const std::filesystem::path& path) {
  check_layout(path);
  return {read_file(path, max_weights_bytes, ErrorKind::data), path.string()};
}

void SafetensorsFile::check_layout(const std::filesystem::path& path) {
  constexpr Index signature_bytes = 64;
  const InputFile file(path);
  SafetensorsFile header;
  header.origin_ = path.string();
  header.contents_ = file.read(0, signature_bytes);
  refuse_other_formats(as_text(header.contents_), header.origin_);
  const auto length = load_as<Index>(header.contents_.data(), 0);
  header.contents_ = file.read(0, length_bytes + std::clamp<Index>(length, 1, max_header_bytes));
  header.parse(file.size());
}

void SafetensorsFile::parse(Index file_bytes) {
  refuse_other_formats(as_text(contents_), origin_);
  const auto length = load_as<Index>(contents_.data(), 0);
  if (length < 0 || length > std::min(max_header_bytes, std::ssize(contents_) - length_bytes)) {
    fail_damaged(origin_, "the header is cut short or too long");
  }
  try {
    parse_header(as_text(contents_).substr(length_bytes, length),
                 {length_bytes + length, file_bytes});
  } catch (const nlohmann::json::exception&) {
    fail_damaged(origin_, "the header is not the JSON that it should be");
  }
}

void SafetensorsFile::parse_header(std::string_view header, Range data) {
  Index used_bytes = 0;
  const auto json = nlohmann::json::parse(header);
  for (const auto& [name, description] : json.items()) {
    if (name == metadata_key) {
      if (!description.is_null()) metadata_ = description.get<Metadata>();
      continue;
    }
    const auto whole_numbers = [&](const nlohmann::json& list) {
      for (const auto& size : list) {
        if (!size.is_number_unsigned()) fail_damaged(origin_, "a size is not a whole number");
      }
      return list.get<std::vector<Index>>();
    };
    const auto offsets = whole_numbers(description.at("data_offsets"));
    if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1] ||
        offsets[1] > data.size()) {
      fail_damaged(origin_, fmt::format("{} lies past the end; the file may be cut short", name));
    }
    const Entry entry{description.at("dtype").get<std::string>(),
                      whole_numbers(description.at("shape")),
                      {data.begin + offsets[0], data.begin + offsets[1]}};
    if (const auto type = float_type(entry.type); type && !size_matches(entry, *type)) {
      fail_damaged(origin_, fmt::format("the shape and length of {} disagree", name));
    }
    entries_.emplace(name, entry);
    used_bytes = std::max(used_bytes, offsets[1]);
  }
  if (used_bytes < data.size())
    fail_damaged(origin_, fmt::format("{} bytes follow the last tensor", data.size() - used_bytes));
}

void SafetensorsFile::translate(const std::function<std::string(const std::string&)>& rename,
                                Metadata metadata) {
  std::map<std::string, Entry> renamed;
  for (const auto& [name, entry] : entries_) {
    const std::string new_name = rename(name);
    if (new_name.empty() || renamed.emplace(new_name, entry).second) continue;
    fail_data(in_file(origin_), "has two tensors that could be {}.", new_name,
              Remedy("Save the state_dict of the network alone."));
  }
  is_translated_ = true;
  entries_ = std::move(renamed);
  metadata_ = std::move(metadata);
}

std::string_view SafetensorsFile::bytes(const std::string& name) const {
  const Range place = entries_.at(name).bytes;
  return as_text(contents_).substr(place.begin, place.size());
}

std::uint32_t SafetensorsFile::checksum() const { return crc32c(as_text(contents_)); }

std::vector<float> SafetensorsFile::values(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  const auto type = float_type(entry.type);
  if (!type) {
    fail_data(in_file(origin_), "{} is of type {}.", name, entry.type,
              Remedy("Save the weights as F32, F16 or BF16."));
  }
  std::vector<float> values(entry.bytes.size() / size_of(*type));
  for (Index i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<float>(load_element(*type, contents_.data() + entry.bytes.begin, i));
  }
  return values;
}

void write_safetensors(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors,
                       const Metadata& metadata) {
  nlohmann::ordered_json json;
  json[metadata_key] = metadata;
  std::vector<std::string_view> pieces(2);
  std::size_t offset = 0;
  for (const NamedTensor& tensor : tensors) {
    const std::size_t bytes = pieces.emplace_back(bytes_in(tensor.values)).size();
    json[tensor.name] = {
        {"dtype", "F32"}, {"shape", tensor.dimensions}, {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  std::string header = json.dump();
  header.resize(round_up(std::ssize(header), length_bytes), ' ');
  const auto length = bytes_of(Index{std::ssize(header)});
  pieces[0] = length;
  pieces[1] = header;
  write_file_atomically(path, pieces);
}

}  // namespace residua
