#include "data/image_set.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace residua {
namespace {

void check_labels_fit(const ImageSet& set, Index count, const std::string& owner) {
  const auto past = std::ranges::find_if(set.labels, [&](Index label) { return label >= count; });
  if (past == set.labels.end()) return;
  fail_data(
      "{}: label {} is past the {} classes of {}. Labels count from 0; check that the data "
      "and the model belong together.",
      set.name(past - set.labels.begin()), *past, count, owner);
}

void relabel_by_name(ImageSet& set, const std::vector<std::string>& classes,
                     const std::string& owner) {
  std::map<std::string_view, std::int32_t> position_of;
  for (std::int32_t i = 0; i < std::ssize(classes); ++i) position_of.emplace(classes[i], i);
  std::vector<std::int32_t> positions;
  for (const std::string& name : set.classes) {
    const auto found = position_of.find(name);
    if (found != position_of.end()) {
      positions.push_back(found->second);
    } else if (classes == numbered_classes(std::ssize(set.classes))) {
      return;
    } else {
      fail_data("{}: the class \"{}\" is not among the {} classes of {}. Rename or remove it.",
                set.origin, name, classes.size(), owner);
    }
  }
  for (std::int32_t& label : set.labels) label = positions[label];
}

}  // namespace

std::string class_name_of(std::string_view folder_name) {
  std::string name(folder_name);
  try {
    std::ignore = nlohmann::json(name).dump();
  } catch (const nlohmann::json::type_error&) {
    name.clear();
    for (const char letter : folder_name) {
      const auto code = static_cast<unsigned char>(letter);
      name += code < 0x80 ? std::string(1, letter) : fmt::format("%{:02X}", code);
    }
  }
  return name;
}

std::vector<std::string> numbered_classes(Index count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (Index i = 0; i < count; ++i) names.push_back(std::to_string(i));
  return names;
}

void adopt_classes(ImageSet& set, const std::vector<std::string>& classes,
                   const std::string& owner) {
  if (set.numbered) {
    check_labels_fit(set, std::ssize(classes), owner);
  } else {
    relabel_by_name(set, classes, owner);
  }
  set.classes = classes;
}

}  // namespace residua
