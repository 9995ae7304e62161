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
  /// It climbs from zero at step 0.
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

  /// Sets an option by its flag's name. Errors speak of `source` in its place, if there is one.
  template <class T>
  void set(const std::string& option, const T& value, const std::string& source = "") {
    if constexpr (requires { value.has_value(); }) {
      if (value) set(option, *value, source);
    } else if constexpr (std::is_same_v<T, std::vector<double>>) {
      set_text(option, fmt::to_string(fmt::join(value, ",")), source);
    } else {
      set_text(option, fmt::to_string(value), source);
    }
  }
  /// Sets it to a flag's value, if that has one.
  void take(const std::string& option, Flags& flags, std::string_view flag) {
    set(option, flags.text(flag), flags.spelled(flag));
  }
  /// Sets switches and values that are given as on a command line.
  void set_all(std::string_view flags);
  /// Sets the rate and its warm-up, in TensorFlow's way, and a constant or step schedule.
  void set_rates(const RatePlan& plan, const std::string& source);
  void set_warmup(const RatePlan& plan, const std::string& source);
  /// Lays those of `stronger` that apply to the command over its own.
  void override_with(Request stronger);

  /// As a shell would take them after "residua".
  [[nodiscard]] std::string words() const;
  /// For errors: the tool's flag from which each option came.
  [[nodiscard]] const OptionSpellings& spellings() const { return spellings_; }

 private:
  void set_text(const std::string& option, const std::string& value, const std::string& source);

  Request request_;
  OptionSpellings spellings_;
};

/// Sets an option. An error names `source`, the flag or variable that the value came from.
void set_from(Request& request, const std::string& option, const std::string& value,
              const std::string& source);

/// Without the noise that arithmetic leaves in the last digits.
[[nodiscard]] double tidy(double rate);
[[nodiscard]] std::string shell_line(const Words& words);

}  // namespace residua::compat
