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
    enum class Kind {
      other,
      integer,
      bytes,
      text,
      sequence,
      dictionary,
      global,
      call,
      persistent_id
    };

    Kind kind = Kind::other;
    Index integer = 0;
    /// This holds the contents of bytes or text, or a global's name without its module.
    std::string_view bytes = {};
    /// This holds a sequence's items, or a dictionary's keys and values in turn. For a call it
    /// holds the callee, the arguments, and then whatever was appended to the result or set in it.
    std::vector<Value*> items = {};
    /// This is what a call's result was to be built with, such as an object's attributes.
    const Value* state = nullptr;

    /// A position past the end is a data error.
    [[nodiscard]] const Value& item(std::size_t position) const;
    [[nodiscard]] bool calls(std::string_view name) const {
      return kind == Kind::call && item(0).bytes == name;
    }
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

  [[nodiscard]] const Value& root() const { return *root_; }
  /// Returns every value, whether the root leads to it or not.
  [[nodiscard]] const std::deque<Value>& values() const { return values_; }
  /// Returns how many of the bytes the pickle takes, since more may follow it.
  [[nodiscard]] std::size_t length() const { return length_; }

  /// Refuses a pickle that is anything but a dictionary of plain values and NumPy arrays.
  void require_plain_dictionary() const;

  /// Returns an entry of the outermost dictionary, or null.
  [[nodiscard]] const Value* find(std::string_view key) const;

  [[nodiscard]] static std::string as_string(const Value& value);
  [[nodiscard]] static Array as_array(const Value& value);
  /// Accepts a list or a NumPy array.
  [[nodiscard]] static std::vector<Index> as_integers(const Value& value);

 private:
  std::deque<Value> values_;
  /// These are the module and the name of each global.
  std::vector<std::pair<std::string_view, std::string_view>> globals_;
  const Value* root_ = nullptr;
  std::size_t length_ = 0;
};

}  // namespace residua
