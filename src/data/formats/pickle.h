#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace residua {

/// A Python pickle of protocol 2 to 5, parsed as inert data: nothing in it is ever called. It must
/// not outlive the bytes that it was parsed from. Its data errors name no file.
class Pickle {
 public:
  struct Value {
    enum class Kind { other, integer, bytes, text, sequence, dictionary, global, call };

    Kind kind = Kind::other;
    Index integer = 0;
    /// This holds the contents of bytes or text, or a global's name without its module.
    std::string_view bytes = {};
    /// This holds a sequence's items, a dictionary's keys and values in turn, or a call's callee,
    /// arguments and optional state.
    std::vector<Value*> items = {};
  };

  struct Array {
    std::vector<Index> shape;
    /// This is NumPy's dtype code, such as "u1".
    std::string type;
    std::string bytes;
  };

  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  /// Returns an entry of the outermost dictionary, or null.
  [[nodiscard]] const Value* find(std::string_view key) const;

  [[nodiscard]] static std::string as_string(const Value& value);
  [[nodiscard]] static Array as_array(const Value& value);
  /// Accepts a list or a NumPy array.
  [[nodiscard]] static std::vector<Index> as_integers(const Value& value);

 private:
  std::deque<Value> values_;
  const Value* root_ = nullptr;
};

}  // namespace residua
