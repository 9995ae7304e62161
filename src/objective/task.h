#pragma once

#include <array>
#include <string_view>

namespace residua {

/// What a network learns to say of an image.
enum class Task {
  /// The image belongs to one class. The outputs are the logits of a softmax.
  classify,
  /// The image has any number of labels. Each output is the logit of a sigmoid.
  multilabel,
  /// The image has one or several numbers. Each output is one of them, standardised.
  regression,
};

inline constexpr std::array<std::string_view, 3> task_names{"classify", "multilabel", "regression"};

[[nodiscard]] constexpr std::string_view name_of(Task task) {
  return task_names[static_cast<std::size_t>(task)];
}

}  // namespace residua
