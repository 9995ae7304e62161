// What the files of the option table write their entries with.
#pragma once

#include <algorithm>

#include "config/value_types.h"

namespace residua::option_table {

using namespace value;
using namespace trait;
using enum Command;

inline constexpr unsigned result = affects_result;
inline constexpr unsigned locates_data = inherited | needs_command | chooses_images;

inline constexpr Command learning = train | bench;
inline constexpr Command running = learning | eval | predict;
inline constexpr Command computing = running | verify;
inline constexpr Command augmenting = learning | data_bench | data_preview;
inline constexpr Command loading = augmenting | eval | predict;
inline constexpr Command decoding = loading | data_check | data_pack;
inline constexpr Command opening = augmenting | eval | predict | data_check | data_pack;
inline constexpr Command working = opening | verify | data_index;

class OptionBuilder {
 public:
  RunSettings s;
  std::vector<Option> options;

 protected:
  // These sections of the table have files of their own.
  void add_data();
  void add_images();
  void add_augmentation();

  void add(const char* name, ValueType type, Command commands, unsigned traits, const char* help,
           const char* default_rule = "") {
    if ((traits & takes_auto) != 0) type.placeholder += "|auto";
    options.push_back({name, std::move(type), commands, traits, help, default_rule, heading_});
  }

  // These modify the option that was added last.
  void writes(OutputKind kind, std::optional<Command> only_for = {}) {
    options.back().outputs.emplace_back(only_for.value_or(options.back().commands), kind);
  }
  void only_with(const char* owner, std::initializer_list<const char*> values = {}) {
    options.back().owner = owner;
    options.back().owner_values.assign(values.begin(), values.end());
  }
  void instead_of(const char* earlier) {
    options.back().alternative = earlier;
    std::ranges::find(options, earlier, &Option::name)->alternative = options.back().name;
  }

  const char* heading_ = "";
};

}  // namespace residua::option_table
