// Finds the tensors in a pickle of PyTorch's. Its data errors name no file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/formats/pickle.h"

namespace residua {

/// A view of a storage, whose bytes lie outside the pickle. Its numbers count elements.
struct PickledTensor {
  std::string name;
  std::string storage;
  /// This is the name of the storage's class, such as FloatStorage.
  std::string storage_type;
  Index offset = 0;
  std::vector<Index> dimensions = {};
  std::vector<Index> strides = {};
};

/// The tensors of one dictionary or module, and the keys that lead to it.
struct TensorGroup {
  std::string name;
  std::vector<PickledTensor> tensors = {};
};

[[nodiscard]] std::vector<TensorGroup> find_tensor_groups(const Pickle& pickle);

/// Returns the classes that a checkpoint keeps as class_to_idx, classes or class_names, if it does.
[[nodiscard]] std::vector<std::string> class_names_in(const Pickle& pickle);

/// Returns the name of each storage's class by its key, for all storages wherever they are used.
[[nodiscard]] std::map<std::string, std::string> storage_types_in(const Pickle& pickle);

}  // namespace residua
