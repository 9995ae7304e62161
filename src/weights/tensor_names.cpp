#include "weights/tensor_names.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "data/image_set.h"
#include "data/layout/names.h"

namespace residua {
namespace {

/// Translates the name of a tensor of Transformers' ResNetModel. Any other is returned unchanged.
std::string from_transformers(const std::string& name) {
  const std::vector<std::string_view> words = split(name, '.');
  if (words.size() < 4) return name;
  const bool is_norm = words[words.size() - 2] == "normalization";
  const char* kind = is_norm ? "bn" : "conv";
  if (words[0] == "embedder") return fmt::format("{}1.{}", kind, words.back());
  // What remains is encoder.stages.S.layers.B, followed by shortcut or layer.N.
  if (words.size() < 8 || words[0] != "encoder" || words[1] != "stages") return name;
  const auto from_one = [](std::string_view word) {
    return std::min<Index>(parse_integer(word).value_or(-1), max_classes) + 1;
  };
  const std::string block = fmt::format("layer{}.{}", from_one(words[2]), words[4]);
  if (words[5] == "shortcut")
    return fmt::format("{}.downsample.{}.{}", block, is_norm ? 1 : 0, words.back());
  return fmt::format("{}.{}{}.{}", block, kind, from_one(words[6]), words.back());
}

/// Returns what stands before the name of each network's first block.
std::vector<std::string> network_prefixes(const SafetensorsFile& file) {
  std::set<std::string_view> first_blocks{"embedder.embedder.convolution.weight"};
  for (const Family& family : model_families()) {
    if (family.landmarks) first_blocks.insert(family.landmarks->first_block);
  }
  std::vector<std::string> prefixes;
  for (const auto& [name, entry] : file.entries()) {
    for (const std::string_view first : first_blocks) {
      if (name.ends_with(first)) prefixes.push_back(name.substr(0, name.size() - first.size()));
    }
  }
  return prefixes;
}

void remove_prefix(SafetensorsFile& file, const Notices& notices) {
  std::vector<std::string> copies = network_prefixes(file);
  if (copies.empty()) return;
  std::ranges::stable_partition(copies, std::not_fn(names_an_averaged_copy));
  const std::string prefix = copies.front();
  copies.erase(copies.begin());
  if (!copies.empty() && !names_an_averaged_copy(copies.front())) {
    fail_data(in_file(file.origin()), R"(holds several networks, under "{}" and "{}".)", prefix,
              copies.front(), Remedy("Save the state_dict of one of them."));
  }
  for (const std::string& copy : copies)
    notices.warn(fmt::format(R"({}: the weights under "{}" are used, and not those under "{}".)",
                             file.origin(), prefix, copy));
  file.translate(
      [&](const std::string& name) -> std::string {
        const bool is_of_copy = std::ranges::any_of(
            copies, [&](const std::string& copy) { return name.starts_with(copy); });
        if (is_of_copy || name == "n_averaged" ||
            has_word(name.substr(0, name.find('.')), {"loss", "criterion"}))
          return "";
        // A head may lie beside the backbone, and share only the start of its prefix.
        const std::size_t shared = std::ranges::mismatch(prefix, name).in1 - prefix.begin();
        return from_transformers(
            name.substr(std::string_view(prefix).substr(0, shared).rfind('.') + 1));
      },
      file.metadata());
}

/// A head such as Sequential(Dropout, Linear) computes what the linear layer alone does.
void rename_linear_head(SafetensorsFile& file) {
  const TensorLandmarks& landmarks = landmarks_in(file);
  std::vector<std::string> names;
  for (const auto& [name, entry] : file.entries()) {
    if (name.starts_with(landmarks.last_norm + ".")) continue;
    if (is_named(name.substr(0, name.find('.')), {"fc", "classifier", "head", "linear"}))
      names.push_back(name);
  }
  if (names.size() != 2 || !names[0].ends_with(".bias") ||
      file.entries().at(names[1]).dimensions.size() != 2)
    return;
  const std::string layer = names[0].substr(0, names[0].rfind('.'));
  if (names[1] != layer + ".weight") return;
  file.translate(
      [&](const std::string& name) {
        return std::ranges::count(names, name) > 0 ? landmarks.head + name.substr(layer.size())
                                                   : name;
      },
      file.metadata());
}

}  // namespace

bool names_an_averaged_copy(std::string_view name) {
  // MoCo's encoder_k follows its encoder_q.
  return has_word(name, {"ema", "swa", "momentum", "teacher", "k"});
}

const TensorLandmarks& landmarks_in(const SafetensorsFile& file) {
  for (const Family& family : model_families()) {
    if (family.landmarks && file.entries().contains(family.landmarks->first_block))
      return *family.landmarks;
  }
  return model_families().front().landmarks.value();
}

void adopt_our_names(SafetensorsFile& file, const Notices& notices) {
  remove_prefix(file, notices);
  rename_linear_head(file);
}

}  // namespace residua
