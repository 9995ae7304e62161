#pragma once

#include <filesystem>
#include <map>

#include "config/options.h"

namespace residua {

/// What the user asked for: a command, and the options that were given, as checked text. It holds
/// no defaults. config/defaults.h resolves it into settings.
class Request {
 public:
  explicit Request(Command command) : command_(command) {}

  [[nodiscard]] Command command() const { return command_; }
  [[nodiscard]] bool is_for(Command set) const { return is_any_of(command_, set); }

  /// An unknown name or a bad value is a usage error.
  void set(std::string_view name, std::string_view text);
  void set(std::string_view name, Index number) { set(name, std::to_string(number)); }
  void erase(std::string_view name) { values_.erase(option_named(name).name); }

  /// Returns the value in its canonical form, so that 1e-1 and 0.10 give the same text.
  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return text(name).has_value(); }
  [[nodiscard]] bool is_auto(std::string_view name) const { return text(name) == "auto"; }
  /// Tells whether the option's owner, if it has one, is given with a value that suits it.
  [[nodiscard]] bool gives_effect_to(const Option& option) const;

  /// Takes over every option of `stronger`. Where that changes an owner, such as the optimizer, the
  /// options that belonged to its old value are dropped.
  void override_with(const Request& stronger);

  /// The paths to read that are no option's value, such as the config file and predict's images.
  std::vector<std::filesystem::path> other_inputs;

 private:
  Command command_;
  std::map<std::string, std::string> values_;
};

}  // namespace residua
