#pragma once

namespace residua {

/// What training minimises. The first compares all of an image's outputs at once, and the others
/// each output by itself.
enum class Loss { softmax_cross_entropy, sigmoid_cross_entropy, squared_error };

}  // namespace residua
