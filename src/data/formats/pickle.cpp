// A pickle is a program for a stack machine, and Python's own loader lets it call any function.
// This machine only records a call as a value, so a hostile file cannot run code. The opcodes have
// the names of Python's pickletools.
#include "data/formats/pickle.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/binary.h"
#include "base/error.h"

namespace residua {
namespace {

using Value = Pickle::Value;
using Kind = Value::Kind;
using Globals = std::vector<std::pair<std::string_view, std::string_view>>;

[[noreturn]] void fail_malformed() { fail_data("the pickle is damaged, or holds something else"); }

/// Runs a pickle's opcodes. Each load_ function, and use_memo(), returns false for an opcode that
/// is not one of its own.
class PickleMachine {
 public:
  PickleMachine(std::string_view bytes, std::deque<Value>& values, Globals& globals)
      : rest_(bytes), values_(values), globals_(globals) {}

  [[nodiscard]] std::size_t unread() const { return rest_.size(); }

  const Value* run() {
    constexpr Index max_operations = 2'000'000;
    for (Index count = 0; count < max_operations; ++count) {
      const char code = take(1).front();
      if (code == '.') return pop();  // STOP
      if (!load_scalar(code) && !load_container(code) && !use_memo(code) && !load_object(code)) {
        fail_data("the pickle's operation 0x{:02x} is not supported",
                  static_cast<std::uint8_t>(code));
      }
    }
    fail_data("the pickle is past the limit of {} operations", max_operations);
  }

 private:
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail_data("the file is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t take_number(std::uint64_t bytes) { return number_at<std::uint64_t>(take(bytes)); }

  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  bool push(Value value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }
  bool push_integer(std::uint64_t bits) { return push({Kind::integer, static_cast<Index>(bits)}); }
  bool push_string(Kind kind, int length_bytes) {
    return push({kind, 0, take(take_number(length_bytes))});
  }

  std::vector<Value*> pop(std::size_t count) {
    if (count > stack_.size()) fail_malformed();
    std::vector<Value*> taken(stack_.end() - static_cast<Index>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }
  Value* pop() { return pop(1).front(); }
  Value* top() { return stack_.emplace_back(pop()); }

  std::vector<Value*> pop_to_mark() {
    if (marks_.empty()) fail_malformed();
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  bool extend(const std::vector<Value*>& more) {
    std::ranges::copy(more, std::back_inserter(top()->items));
    return true;
  }

  bool load_scalar(char code) {
    switch (code) {
      case '\x80':  // PROTO
        return !take(1).empty();
      case '\x95':  // FRAME
        return !take(8).empty();
      case 'N':  // NONE
        return push({});
      case 'G':  // BINFLOAT
        return !take(8).empty() && push({});
      case '\x88':  // NEWTRUE
      case '\x89':  // NEWFALSE
        return push_integer(code == '\x88' ? 1 : 0);
      case 'K':  // BININT1
      case 'M':  // BININT2
        return push_integer(take_number(code == 'K' ? 1 : 2));
      case 'J':  // BININT
        return push({Kind::integer, number_at<std::int32_t>(take(4))});
      case '\x8a':  // LONG1
      case '\x8b':  // LONG4
        return push_integer(take_number(take_number(code == '\x8a' ? 1 : 4)));
      case 'U':  // SHORT_BINSTRING
      case 'C':  // SHORT_BINBYTES
        return push_string(Kind::bytes, 1);
      case 'T':  // BINSTRING
      case 'B':  // BINBYTES
        return push_string(Kind::bytes, 4);
      case '\x8e':  // BINBYTES8
      case '\x96':  // BYTEARRAY8
        return push_string(Kind::bytes, 8);
      case '\x8c':  // SHORT_BINUNICODE
      case 'X':     // BINUNICODE
        return push_string(Kind::text, code == 'X' ? 4 : 1);
      default:
        return false;
    }
  }

  bool load_container(char code) {
    switch (code) {
      case '(':  // MARK
        marks_.push_back(stack_.size());
        return true;
      case '}':  // EMPTY_DICT
        return push({Kind::dictionary});
      case ']':     // EMPTY_LIST
      case ')':     // EMPTY_TUPLE
      case '\x8f':  // EMPTY_SET
        return push({Kind::sequence});
      case 't':     // TUPLE
      case '\x91':  // FROZENSET
        return push({Kind::sequence, 0, {}, pop_to_mark()});
      case '\x85':  // TUPLE1
      case '\x86':  // TUPLE2
      case '\x87':  // TUPLE3
        return push({Kind::sequence, 0, {}, pop(code - '\x84')});
      case 'a':  // APPEND
        return extend(pop(1));
      case 's':  // SETITEM
        return extend(pop(2));
      case 'e':     // APPENDS
      case 'u':     // SETITEMS
      case '\x90':  // ADDITEMS
        return extend(pop_to_mark());
      case '0':  // POP
        return !pop(1).empty();
      case '1':  // POP_MARK
        pop_to_mark();
        return true;
      default:
        return false;
    }
  }

  bool use_memo(char code) {
    // These are BINPUT, LONG_BINPUT and MEMOIZE.
    if (code == 'q' || code == 'r' || code == '\x94') {
      const std::uint64_t key = code == '\x94' ? memo_.size() : take_number(code == 'q' ? 1 : 4);
      memo_[key] = top();
      return true;
    }
    if (code != 'h' && code != 'j') return false;  // BINGET, LONG_BINGET
    const auto found = memo_.find(take_number(code == 'h' ? 1 : 4));
    if (found == memo_.end()) fail_malformed();
    stack_.push_back(found->second);
    return true;
  }

  bool load_object(char code) {
    if (code == '\x92') pop();  // NEWOBJ_EX has keyword arguments too.
    // These are REDUCE, NEWOBJ and NEWOBJ_EX.
    if (code == 'R' || code == '\x81' || code == '\x92') return push({Kind::call, 0, {}, pop(2)});
    if (code == 'Q') return push({Kind::persistent_id, 0, {}, pop(1)});  // BINPERSID
    if (code == 'b') {                                                   // BUILD
      const Value* state = pop();
      top()->state = state;
      return true;
    }
    if (code == 'c') {
      const std::string_view module = take_line();  // GLOBAL has its two names as lines.
      return push_global(module, take_line());
    }
    if (code != '\x93') return false;  // STACK_GLOBAL
    const std::vector<Value*> names = pop(2);
    return push_global(names[0]->bytes, names[1]->bytes);
  }

  bool push_global(std::string_view module, std::string_view name) {
    globals_.emplace_back(module, name);
    return push({Kind::global, 0, name});
  }

  std::string_view rest_;
  std::deque<Value>& values_;
  Globals& globals_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Value*> memo_;
};

/// Under protocol 2, Python 3 reads bytes as Latin-1 text and stores that as UTF-8. This undoes it.
std::string from_latin1(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<std::uint8_t>(text[i]);
    bytes += static_cast<char>(
        lead < 0x80 ? lead : (lead << 6) | (number_at<std::uint8_t>(text, ++i) & 0x3f));
  }
  return bytes;
}

Index plain_integer(const Value& value) {
  if (value.calls("scalar")) return number_at<Index>(Pickle::as_string(value.item(1).item(1)));
  if (value.kind != Kind::integer) fail_malformed();
  return value.integer;
}

}  // namespace

const Value& Pickle::Value::item(std::size_t position) const {
  if (position >= items.size()) fail_malformed();
  return *items[position];
}

Pickle::Pickle(std::string_view bytes) {
  PickleMachine machine(bytes, values_, globals_);
  root_ = machine.run();
  length_ = bytes.size() - machine.unread();
}

void Pickle::require_plain_dictionary() const {
  constexpr std::array<std::string_view, 6> known{"_reconstruct", "_frombuffer", "ndarray",
                                                  "dtype",        "scalar",      "encode"};
  for (const auto& [module, name] : globals_) {
    if ((!module.starts_with("numpy") && module != "_codecs") ||
        std::ranges::count(known, name) == 0) {
      fail_data("the pickle asks for the code {}.{}, which Residua never runs",
                module.substr(0, 60), name.substr(0, 60));
    }
  }
  if (root_->kind != Kind::dictionary) fail_malformed();
}

const Value* Pickle::find(std::string_view key) const {
  for (std::size_t i = 0; i + 1 < root_->items.size(); i += 2) {
    const Value& name = *root_->items[i];
    if ((name.calls("encode") ? name.item(1).item(0) : name).bytes == key) {
      return root_->items[i + 1];
    }
  }
  return nullptr;
}

std::string Pickle::as_string(const Value& value) {
  if (value.calls("encode")) return from_latin1(value.item(1).item(0).bytes);
  if (value.kind != Kind::bytes && value.kind != Kind::text) fail_malformed();
  return std::string(value.bytes);
}

Pickle::Array Pickle::as_array(const Value& value) {
  const bool buffered = value.calls("_frombuffer");
  if (!buffered && !value.calls("_reconstruct")) fail_malformed();
  // _frombuffer takes (bytes, dtype, shape, order). The state after _reconstruct is (version,
  // shape, dtype, is_fortran, bytes).
  if (!buffered && value.state == nullptr) fail_malformed();
  const Value& parts = buffered ? value.item(1) : *value.state;
  if (buffered ? parts.item(3).bytes != "C" : parts.item(3).integer != 0) {
    fail_data("an array in Fortran's order is not supported");
  }
  Array array{{},
              as_string(parts.item(buffered ? 1 : 2).item(1).item(0)),
              as_string(parts.item(buffered ? 0 : 4))};
  for (const Value* size : parts.item(buffered ? 2 : 1).items) array.shape.push_back(size->integer);
  return array;
}

std::vector<Index> Pickle::as_integers(const Value& value) {
  std::vector<Index> numbers;
  if (value.kind == Kind::sequence) {
    for (const Value* number : value.items) numbers.push_back(plain_integer(*number));
    return numbers;
  }
  const Array array = as_array(value);
  const bool whole = array.type.size() == 2 && (array.type[0] == 'i' || array.type[0] == 'u');
  if (!whole || array.type[1] < '1' || array.type[1] > '8') fail_malformed();
  const std::size_t width = array.type[1] - '0';
  for (std::size_t at = 0; at < array.bytes.size(); at += width) {
    numbers.push_back(number_at<Index>(std::string_view(array.bytes).substr(at, width)));
  }
  return numbers;
}

}  // namespace residua
