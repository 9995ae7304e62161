#pragma once

#include <fmt/ranges.h>

#include <map>

#include "base/error.h"
#include "compat/flags.h"
#include "config/request.h"

namespace residua::compat {

/// A learning rate in steps, as a replaced tool defines it.
struct RatePlan {
  Index steps_per_epoch = 1;
  double peak = 0;
  /// The rate climbs from zero to `peak` over this many steps.
  Index warmup_steps = 0;
  /// The rate from each step on, once the warm-up is over.
  std::map<Index, double> changes = {};
};

/// One of our own commands, as it is put together from another tool's flags.
class NativeCommand {
 public:
  explicit NativeCommand(Command command) : request_(command) {}

  [[nodiscard]] Command command() const { return request_.command(); }
  [[nodiscard]] const Request& request() const { return request_; }

  /// Sets an option, unless `value` is an empty optional. Errors about the option will name
  /// `source`, the tool's own flag, if that is given.
  template <class T>
  void set(const std::string& option, const T& value, const std::string& source = "") {
    if constexpr (requires { value.has_value(); }) {
      if (value) set(option, *value, source);
    } else if constexpr (std::is_same_v<T, std::vector<double>>) {
      set_text(option, fmt::to_string(fmt::join(value, ",")), source);
    } else {
      set_text(option, fmt::format("{}", value), source);
    }
  }
  /// Sets an option to the value of one of the tool's flags, if that has a value.
  void take(const std::string& option, Flags& flags, std::string_view flag) {
    set(option, flags.text(flag), flags.spelled(flag));
  }
  /// Sets options that are written as on our command line, as in "--mean 0.5 --extend".
  void set_all(std::string_view flags);
  /// Sets the rate and its warm-up, in TensorFlow's way, and a constant or step schedule.
  void set_rates(const RatePlan& plan, const std::string& source);
  /// Sets only the peak rate and the warm-up.
  void set_warmup(const RatePlan& plan, const std::string& source);
  /// Takes over those options of `stronger` that apply to this command.
  void override_with(Request stronger);

  /// Returns the command as shell text, without the leading "residua".
  [[nodiscard]] std::string words() const;
  /// Returns the tool's flag from which each option came, for use in errors.
  [[nodiscard]] const OptionSpellings& spellings() const { return spellings_; }

 private:
  void set_text(const std::string& option, const std::string& value, const std::string& source);

  Request request_;
  OptionSpellings spellings_;
};

/// Sets an option. An error names `source`, the flag or variable that the value came from.
void set_from(Request& request, const std::string& option, const std::string& value,
              const std::string& source);

/// Rounds to 12 digits, to drop the noise that arithmetic leaves in the last ones.
[[nodiscard]] double round_rate(double rate);
[[nodiscard]] std::string shell_line(const Words& words);

}  // namespace residua::compat
