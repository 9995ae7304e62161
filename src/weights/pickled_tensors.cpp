#include "weights/pickled_tensors.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace residua {
namespace {

using Object = Pickle::Value;
using Kind = Pickle::Value::Kind;

constexpr std::size_t max_name_bytes = 1024;
constexpr std::size_t max_saved_classes = 100'000;
constexpr std::size_t max_axes = 8;

std::vector<Index> sizes_in(const Object& tuple) {
  if (tuple.items.size() > max_axes) fail_data("a tensor has more than {} axes", max_axes);
  return Pickle::as_integers(tuple);
}

/// Returns the arguments of the call that rebuilds a tensor, or null if `value` is no tensor.
const Object* tensor_arguments(const Object& value) {
  const Object& tensor =
      value.calls("_rebuild_parameter") || value.calls("_rebuild_parameter_with_state")
          ? value.item(1).item(0)
          : value;
  return tensor.calls("_rebuild_tensor_v2") || tensor.calls("_rebuild_tensor") ? &tensor.item(1)
                                                                               : nullptr;
}

PickledTensor tensor_from(const Object& arguments, std::string name) {
  // A storage's id is ("storage", class, key, device, length).
  const Object& id = arguments.item(0).item(0);
  if (id.items.size() > 5 && id.item(5).kind == Kind::sequence)
    fail_data("a view of a storage is not supported");
  return {std::move(name),
          std::string(id.item(2).bytes.substr(0, max_name_bytes)),
          std::string(id.item(1).bytes.substr(0, max_name_bytes)),
          arguments.item(1).integer,
          sizes_in(arguments.item(2)),
          sizes_in(arguments.item(3))};
}

/// Returns a mapping's keys and values in turn, or an object's attributes.
std::vector<const Object*> entries_of(const Object& value) {
  if (value.kind == Kind::dictionary) return {value.items.begin(), value.items.end()};
  if (value.kind != Kind::call) return {};
  if (value.items.size() > 2) return {value.items.begin() + 2, value.items.end()};
  std::vector<const Object*> entries;
  // Python 2 pickles an OrderedDict as a call with a list of pairs.
  if (value.calls("OrderedDict") && !value.item(1).items.empty()) {
    for (const Object* pair : value.item(1).item(0).items)
      entries.insert(entries.end(), {&pair->item(0), &pair->item(1)});
  } else if (value.state != nullptr && value.state->kind == Kind::dictionary) {
    entries.assign(value.state->items.begin(), value.state->items.end());
  }
  return entries;
}

bool is_module_table(std::string_view key) {
  return key == "_parameters" || key == "_buffers" || key == "_modules";
}

class TensorSearch {
 public:
  std::vector<TensorGroup> run(const Object& root) {
    waiting_.push_back({&root, "", new_group(""), false});
    constexpr std::size_t max_entries = 1'000'000;
    for (std::size_t seen = 0; !waiting_.empty(); waiting_.pop_front()) {
      // A pickle may refer to one object many times, or in a circle.
      if (!visited_.insert(waiting_.front().value).second) continue;
      const std::vector<const Object*> entries = entries_of(*waiting_.front().value);
      seen += entries.size();
      if (seen > max_entries) fail_data("it has more than the limit of {} entries", max_entries);
      visit(waiting_.front(), entries);
    }
    std::erase_if(groups_, [](const TensorGroup& group) { return group.tensors.empty(); });
    return std::move(groups_);
  }

 private:
  struct Place {
    const Object* value;
    /// This goes before the names of the tensors here.
    std::string prefix;
    std::size_t group;
    bool in_module;
  };

  std::size_t new_group(std::string name) {
    groups_.push_back({std::move(name)});
    return groups_.size() - 1;
  }

  void visit(const Place& place, const std::vector<const Object*>& entries) {
    bool is_module = false;
    for (std::size_t i = 0; i < entries.size(); i += 2)
      is_module = is_module || entries[i]->bytes == "_modules";
    for (std::size_t i = 0; i + 1 < entries.size(); i += 2) {
      const std::string_view key = entries[i]->bytes;
      const Object& value = *entries[i + 1];
      const std::string outer = groups_[place.group].name;
      if (key.empty() || outer.size() + place.prefix.size() + key.size() > max_name_bytes) continue;
      const std::string name = place.prefix + std::string(key);
      if (is_module) {
        if (is_module_table(key)) waiting_.push_back({&value, place.prefix, place.group, true});
      } else if (const Object* arguments = tensor_arguments(value)) {
        groups_[place.group].tensors.push_back(tensor_from(*arguments, name));
      } else if (place.in_module) {
        waiting_.push_back({&value, name + ".", place.group, true});
      } else if (value.kind == Kind::dictionary || value.kind == Kind::call) {
        waiting_.push_back({&value, "",
                            new_group(outer.empty() ? name : fmt::format("{}.{}", outer, name)),
                            false});
      }
    }
  }

  std::deque<Place> waiting_;
  std::set<const Object*> visited_;
  std::vector<TensorGroup> groups_;
};

}  // namespace

std::vector<TensorGroup> find_tensor_groups(const Pickle& pickle) {
  return TensorSearch().run(pickle.root());
}

std::vector<std::string> class_names_in(const Pickle& pickle) {
  const auto name_of = [](const Object* text) {
    return std::string(text->bytes.substr(0, max_name_bytes));
  };
  std::vector<std::string> names;
  if (const Object* numbers =
          pickle.root().kind == Kind::dictionary ? pickle.find("class_to_idx") : nullptr) {
    const std::vector<const Object*> entries = entries_of(*numbers);
    names.resize(std::min(entries.size() / 2, max_saved_classes));
    for (std::size_t i = 0; i + 1 < entries.size(); i += 2) {
      const Index position = entries[i + 1]->integer;
      if (position >= 0 && position < std::ssize(names)) names[position] = name_of(entries[i]);
    }
  }
  for (const char* key : {"classes", "class_names"}) {
    const Object* list =
        names.empty() && pickle.root().kind == Kind::dictionary ? pickle.find(key) : nullptr;
    if (list != nullptr && list->kind == Kind::sequence && list->items.size() <= max_saved_classes)
      std::ranges::transform(list->items, std::back_inserter(names), name_of);
  }
  const std::set<std::string_view> distinct(names.begin(), names.end());
  return distinct.size() == names.size() && !distinct.contains("") ? names
                                                                   : std::vector<std::string>();
}

std::map<std::string, std::string> storage_types_in(const Pickle& pickle) {
  std::map<std::string, std::string> types;
  for (const Object& value : pickle.values()) {
    if (value.kind == Kind::persistent_id && value.item(0).item(0).bytes == "storage")
      types.emplace(value.item(0).item(2).bytes.substr(0, max_name_bytes),
                    value.item(0).item(1).bytes.substr(0, max_name_bytes));
  }
  return types;
}

}  // namespace residua
