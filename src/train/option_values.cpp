#include "train/option_values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace residua::value {
namespace {

/// `set` throws a complaint without saying where the text came from.
Option option_of(std::string_view placeholder,
                 std::function<void(RunConfig&, std::string_view)> set,
                 decltype(Option::print) print) {
  Option option;
  option.placeholder = placeholder;
  option.parse = [set = std::move(set)](RunConfig& config, std::string_view text,
                                        std::string_view where) {
    try {
      set(config, text);
    } catch (const Error& complaint) {
      fail_usage("{} {}: {}", where, text.empty() ? "\"\"" : text, complaint.what());
    }
  };
  option.print = std::move(print);
  return option;
}

template <class T>
std::string written(const T& value) {
  return fmt::format("{}", value);
}

template <std::size_t count>
std::string written(const std::array<double, count>& values) {
  return fmt::format("{}", fmt::join(values, ","));
}

std::string written(const std::vector<double>& values) {
  return fmt::format("{}", fmt::join(values, ","));
}

std::string written(const Cadence& cadence) {
  return fmt::format("{}{}", cadence.count,
                     std::array{"", "s", "epochs"}[static_cast<std::size_t>(cadence.unit)]);
}

/// Numbers with units, or between colons, or one alone.
std::optional<double> seconds_in(std::string_view given) {
  const std::string text = lowercase(trim(given));
  const std::vector<std::string_view> fields = split(text, ':');
  double total = 0;
  // With two fields, Slurm means minutes and PBS's users often mean hours.
  if (fields.size() == 3) {
    for (const std::string_view field : fields)
      total = 60 * total + parse_real(field).value_or(NAN);
    return total;
  }
  if (parse_real(text)) return parse_real(text);
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t digits = std::min(rest.find_first_not_of("0123456789. "), rest.size());
    const std::size_t end = std::min(rest.find_first_of("0123456789", digits), rest.size());
    const std::string_view unit = trim(rest.substr(digits, end - digits));
    double each = NAN;
    for (const auto& [name, seconds] :
         {std::pair{"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"days", 86400}}) {
      if (!unit.empty() && std::string_view(name).starts_with(unit)) each = seconds;
    }
    total += each * parse_real(rest.substr(0, digits)).value_or(NAN);
    rest.remove_prefix(end);
  }
  return total;
}

template <class T, class Read>
Option value_of(Field<T> field, std::string_view placeholder, const Read& read) {
  Option option = option_of(
      placeholder, [=](RunConfig& config, std::string_view given) { config.*field = read(given); },
      [=](const RunConfig& config) -> std::optional<std::string> {
        if (const std::optional<T>& value = config.*field) return written(*value);
        return std::nullopt;
      });
  option.clear = [=](RunConfig& config) { (config.*field).reset(); };
  return option;
}

}  // namespace

std::vector<double> numbers_in(std::string_view given, double least, double most) {
  std::string words(given);
  std::ranges::replace_if(
      words,
      [](char letter) { return std::string_view(",: []()").find(letter) != std::string::npos; },
      '\n');
  std::vector<double> numbers;
  for (const std::string& word : lines_with_text(words)) {
    const auto number = parse_real(word);
    if (!number || *number < least || *number > most) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

Option text(Field<std::string> field, const char* placeholder) {
  return value_of(field, placeholder, [](std::string_view given) {
    if (given.empty()) fail_usage("the value is empty. Give one, or leave the option out.");
    return std::string(given);
  });
}

Option integer(Field<Index> field, Index least, Index most) {
  return value_of(field, "N", [=](std::string_view given) {
    const auto value = parse_integer(given);
    if (!value || *value < least || *value > most) {
      fail_usage("expected a whole number from {} to {}.", least, most);
    }
    return *value;
  });
}

Option real(Field<double> field, double least, double most) {
  return value_of(field, "X", [=](std::string_view given) {
    const auto value = parse_real(given);
    if (!value || *value < least || *value > most) {
      fail_usage("expected a number from {} to {}, written as in 0.5 or 5e-4.", least, most);
    }
    return *value;
  });
}

Option toggle(Field<bool> field) {
  return value_of(field, "", [](std::string_view given) {
    const std::string word = lowercase(trim(given));
    if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
    if (word == "false" || word == "no" || word == "off" || word == "0") return false;
    fail_usage("expected true or false.");
  });
}

Option byte_count(Field<Index> field) {
  return value_of(field, "SIZE", [](std::string_view given) {
    std::string word = lowercase(trim(given));
    if (word.ends_with('b')) word.pop_back();
    if (word.ends_with('i')) word.pop_back();
    const std::size_t power = word.empty() ? 0 : std::string_view("kmgt").find(word.back()) + 1;
    if (power > 0) word.pop_back();
    const double bytes = std::ldexp(parse_real(word).value_or(-1), 10 * static_cast<int>(power));
    if (bytes < 0 || bytes > 0x1p50 || (bytes > 0 && bytes < 1024)) {
      fail_usage("expected a size with its unit, such as 512M or 8G, or 0.");
    }
    return static_cast<Index>(bytes);
  });
}

Option duration(Field<double> field, double least) {
  return value_of(field, "TIME", [=](std::string_view given) {
    const double seconds = seconds_in(given).value_or(NAN);
    if (std::isnan(seconds) || seconds < least || seconds > 1e9) {
      fail_usage("expected a time of at least {} s, such as 90, 30m, 1h30m or 48:00:00.", least);
    }
    return seconds;
  });
}

Option cadence(Field<Cadence> field) {
  return value_of(field, "500|10m|1epoch", [](std::string_view given) {
    const std::string text = lowercase(trim(given));
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const std::string_view unit = trim(std::string_view(text).substr(digits));
    Cadence chosen{Cadence::Unit::steps, parse_integer(text.substr(0, digits)).value_or(0)};
    if (unit == "epoch" || unit == "epochs") {
      chosen.unit = Cadence::Unit::epochs;
    } else if (!unit.empty() && unit != "step" && unit != "steps") {
      const double seconds = seconds_in(text).value_or(0);
      chosen = {Cadence::Unit::seconds, seconds >= 1 && seconds <= 1e9 ? std::llround(seconds) : 0};
    }
    if (chosen.count < 1)
      fail_usage("expected steps, a time or epochs, such as 500, 10m or 1epoch.");
    return chosen;
  });
}

Option interval(Field<std::array<double, 2>> field, double least, double most, bool strict) {
  return value_of(field, "LOW,HIGH", [=](std::string_view given) {
    const std::vector<double> ends = numbers_in(given, least, most);
    if (ends.size() != 2 || ends[0] > ends[1] || (strict && ends[0] == ends[1])) {
      fail_usage("expected two numbers from {} to {}, the lower first, with a comma between.",
                 least, most);
    }
    return std::array{ends[0], ends[1]};
  });
}

Option reals(Field<std::vector<double>> field, double least, double most) {
  return value_of(field, "X,Y,...", [=](std::string_view given) {
    std::vector<double> values = numbers_in(given, least, most);
    if (values.empty())
      fail_usage("expected numbers from {} to {}, with commas between.", least, most);
    return values;
  });
}

Option rising(Field<std::vector<double>> field, double least, double most) {
  return value_of(field, "X,Y,...", [=](std::string_view given) {
    std::vector<double> values = numbers_in(given, least, most);
    if (values.empty() ||
        std::ranges::adjacent_find(values, std::greater_equal()) != values.end()) {
      fail_usage("expected rising numbers from {} to {}, with commas between.", least, most);
    }
    return values;
  });
}

Option share(Field<double> field) {
  return value_of(field, "SHARE", [](std::string_view given) {
    std::string text(trim(given));
    // Not a division, which would make 75.9% differ from 0.759.
    if (text.ends_with('%')) text = std::string(trim(text.substr(0, text.size() - 1))) + "e-2";
    const double value = parse_real(text).value_or(-1);
    if (value < 0 || value > 1) fail_usage("expected a share up to 1, such as 0.759 or 75.9%.");
    return value;
  });
}

Option per_channel(Field<std::array<double, 3>> field, double least, double most) {
  return value_of(field, "R,G,B", [=](std::string_view given) {
    std::vector<double> values = numbers_in(given, least, most);
    if (values.size() == 1) values = {values[0], values[0], values[0]};
    if (values.size() != 3) {
      fail_usage("expected one number or three, from {} to {}. White is 1 here, not 255.", least,
                 most);
    }
    return std::array{values[0], values[1], values[2]};
  });
}

Option or_auto(Option option, bool RunConfig::* flag) {
  const Option plain = option;
  option.placeholder += "|auto";
  option.clear = [=](RunConfig& config) {
    plain.clear(config);
    config.*flag = false;
  };
  option.parse = [=](RunConfig& config, std::string_view given, std::string_view where) {
    plain.clear(config);
    config.*flag = lowercase(trim(given)) == "auto";
    if (!(config.*flag)) plain.parse(config, given, where);
  };
  option.print = [=](const RunConfig& config) {
    const std::optional<std::string> chosen = plain.print(config);
    return chosen || !(config.*flag) ? chosen : "auto";
  };
  return option;
}

Option choice_by_position(std::span<const std::string_view> names,
                          std::function<void(RunConfig&, std::size_t)> set,
                          std::function<std::optional<std::size_t>(const RunConfig&)> get) {
  const std::vector<std::string> known(names.begin(), names.end());
  return option_of(
      join(known, "|"),
      [known, set = std::move(set)](RunConfig& config, std::string_view given) {
        const auto found = std::ranges::find(known, lowercase(trim(given)));
        if (found == known.end()) fail_usage("no such choice. {}", suggest(given, known));
        set(config, found - known.begin());
      },
      [known, get = std::move(get)](const RunConfig& config) -> std::optional<std::string> {
        if (const auto position = get(config)) return known[*position];
        return std::nullopt;
      });
}

}  // namespace residua::value
