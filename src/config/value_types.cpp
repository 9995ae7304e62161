#include "config/value_types.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "data/image/samples.h"
#include "data/intensity.h"

namespace residua::value {
namespace {

template <class T>
std::string written(const T& value) {
  if constexpr (requires { value.front() + 0.5; } && !std::is_same_v<T, std::string>) {
    return fmt::to_string(fmt::join(value, ","));
  } else {
    return fmt::format("{}", value);
  }
}

std::string written(const std::vector<IntensityRange>& ranges) { return ranges_as_text(ranges); }

std::string written(const std::array<Index, 2>& size) {
  return size[0] == size[1] ? std::to_string(size[0]) : fmt::format("{}x{}", size[0], size[1]);
}

std::string written(const Rotation& turns) {
  if (turns.quarter_turns) return "quarter";
  return turns.degrees == 0 ? "none" : fmt::format("{}", turns.degrees);
}

std::string written(const Cadence& cadence) {
  return fmt::format("{}{}", cadence.count,
                     std::array{"", "s", "epochs"}[static_cast<std::size_t>(cadence.unit)]);
}

/// Reads numbers with units, three between colons, or one alone. Anything else gives NaN.
double seconds_in(std::string_view given) {
  const std::string text = lowercase(trim(given));
  const std::vector<std::string_view> fields = split(text, ':');
  double total = 0;
  // With two fields, Slurm means minutes and PBS's users often mean hours.
  if (fields.size() == 3) {
    for (const std::string_view field : fields)
      total = 60 * total + parse_real(field).value_or(NAN);
    return total;
  }
  if (const auto seconds = parse_real(text)) return *seconds;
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

/// `read` turns text into a value, and gives one that is not `valid` for text that it cannot read.
/// The same test tells a member that has no value, which is therefore not printed.
template <class T>
ValueType type_of(T& member, std::string placeholder, std::string expected,
                  std::type_identity_t<std::function<T(std::string_view)>> read,
                  std::type_identity_t<std::function<bool(const T&)>> valid) {
  return {&member, std::move(placeholder),
          [read = std::move(read), valid](void* target, std::string_view given) {
            return valid(*static_cast<T*>(target) = read(given));
          },
          [valid = std::move(valid)](const void* source) -> std::optional<std::string> {
            const T& value = *static_cast<const T*>(source);
            return valid(value) ? std::optional(written(value)) : std::nullopt;
          },
          std::move(expected)};
}

auto within(double least, double most) {
  return [=](double number) { return number >= least && number <= most; };
}

template <class T>
bool has_one_for_each_channel(const std::vector<T>& values) {
  return !values.empty() && std::ssize(values) <= max_channels;
}

/// Reads `count` numbers, and gives NaNs if there are more or fewer.
template <std::size_t count>
std::array<double, count> array_of(const std::vector<double>& numbers) {
  std::array<double, count> array{NAN};
  if (numbers.size() == count) std::ranges::copy(numbers, array.begin());
  return array;
}

}  // namespace

std::vector<double> numbers_in(std::string_view given) {
  std::string words(given);
  std::ranges::replace_if(
      words,
      [](char letter) { return std::string_view(",: []()").find(letter) != std::string::npos; },
      '\n');
  std::vector<double> numbers;
  for (const std::string& word : lines_with_text(words)) {
    const auto number = parse_real(word);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

ValueType text(std::string& member, const char* placeholder) {
  return type_of(
      member, placeholder, "a value. Give one, or leave the option out",
      [](std::string_view given) { return std::string(given); }, std::not_fn(&std::string::empty));
}

ValueType integer(Index& member, Index least, Index most) {
  return type_of(
      member, "N", fmt::format("a whole number from {} to {}", least, most),
      [=](std::string_view given) { return parse_integer(given).value_or(least - 1); },
      [=](Index number) { return number >= least && number <= most; });
}

ValueType real(double& member, double least, double most) {
  return type_of(
      member, "X", fmt::format("a number from {} to {}, written as in 0.5 or 5e-4", least, most),
      [](std::string_view given) { return parse_real(given).value_or(NAN); }, within(least, most));
}

ValueType toggle(bool& member) {
  return {&member, "",
          [](void* target, std::string_view given) {
            const std::string word = lowercase(trim(given));
            const bool on = word == "true" || word == "yes" || word == "on" || word == "1";
            *static_cast<bool*>(target) = on;
            return on || word == "false" || word == "no" || word == "off" || word == "0";
          },
          [](const void* source) { return written(*static_cast<const bool*>(source)); },
          "true or false"};
}

ValueType byte_count(Index& member) {
  const auto read = [](std::string_view given) {
    std::string word = lowercase(trim(given));
    if (word.ends_with('b')) word.pop_back();
    if (word.ends_with('i')) word.pop_back();
    const std::size_t power = word.empty() ? 0 : std::string_view("kmgt").find(word.back()) + 1;
    if (power > 0) word.pop_back();
    const double bytes = std::ldexp(parse_real(word).value_or(-1), 10 * static_cast<int>(power));
    // A small number is more likely to lack its unit than to mean bytes.
    return bytes == 0 || within(1024, 0x1p50)(bytes) ? static_cast<Index>(bytes) : unset;
  };
  return type_of(member, "SIZE", "a size with its unit, such as 512M or 8G, or 0", read,
                 [](Index bytes) { return bytes >= 0; });
}

ValueType duration(double& member, double least) {
  return type_of(member, "TIME",
                 fmt::format("a time of at least {} s, such as 90, 30m, 1h30m or 48:00:00", least),
                 seconds_in, within(least, 1e9));
}

ValueType cadence(Cadence& member) {
  const auto read = [](std::string_view given) -> Cadence {
    const std::string text = lowercase(trim(given));
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const std::string_view unit = trim(std::string_view(text).substr(digits));
    const Index count = parse_integer(text.substr(0, digits)).value_or(0);
    if (unit == "epoch" || unit == "epochs") return {Cadence::Unit::epochs, count};
    if (unit.empty() || unit == "step" || unit == "steps") return {Cadence::Unit::steps, count};
    const double seconds = seconds_in(text);
    return {Cadence::Unit::seconds, within(1, 1e9)(seconds) ? std::llround(seconds) : 0};
  };
  return type_of(member, "500|10m|1epoch", "steps, a time or epochs, such as 500, 10m or 1epoch",
                 read, [](const Cadence& chosen) { return chosen.count > 0; });
}

ValueType interval(std::array<double, 2>& member, double least, double most) {
  return type_of(
      member, "LOW,HIGH",
      fmt::format("two numbers from {} to {}, the lower first, with a comma between", least, most),
      [](std::string_view given) { return array_of<2>(numbers_in(given)); },
      [=](const std::array<double, 2>& ends) {
        return ends[0] >= least && ends[1] <= most && ends[0] <= ends[1];
      });
}

ValueType reals(std::vector<double>& member, double least, double most, bool rising) {
  return type_of(member, "X,Y,...",
                 fmt::format("{}numbers from {} to {}, with commas between",
                             rising ? "rising " : "", least, most),
                 numbers_in, [=](const std::vector<double>& numbers) {
                   return !numbers.empty() && std::ranges::all_of(numbers, within(least, most)) &&
                          (!rising || std::ranges::adjacent_find(numbers, std::greater_equal()) ==
                                          numbers.end());
                 });
}

ValueType share(double& member) {
  const auto read = [](std::string_view given) {
    std::string text(trim(given));
    // Dividing by 100 would make 75.9% differ from 0.759 in the last bit.
    if (text.ends_with('%')) text = std::string(trim(text.substr(0, text.size() - 1))) + "e-2";
    return parse_real(text).value_or(NAN);
  };
  return type_of(member, "SHARE", "a share up to 1, such as 0.759 or 75.9%", read, within(0, 1));
}

ValueType per_channel(std::vector<double>& member, double least, double most) {
  return type_of(
      member, "X,Y,...",
      fmt::format("one number, or one for each channel, from {} to {}. White is 1 here, not 255",
                  least, most),
      [](std::string_view given) {
        const std::vector<double> numbers = numbers_in(given);
        return numbers.size() == 1 ? std::vector(3, numbers[0]) : numbers;
      },
      [=](const std::vector<double>& all) {
        return has_one_for_each_channel(all) && std::ranges::all_of(all, within(least, most));
      });
}

ValueType bands(std::vector<Index>& member) {
  const auto read = [](std::string_view given) {
    std::vector<Index> chosen;
    const std::vector<double> numbers = numbers_in(given);
    // A colon may stand for a comma, as in 4:3:2, but 1:4 would be meant as four bands.
    if (given.find(':') != std::string_view::npos &&
        (numbers.size() != 3 || given.find(',') != std::string_view::npos))
      return chosen;
    for (const double number : numbers) {
      if (!within(1, 65535)(number) || number != std::floor(number)) return std::vector<Index>();
      chosen.push_back(static_cast<Index>(number));
    }
    return chosen;
  };
  return type_of(member, "N,N,...",
                 fmt::format("up to {} whole numbers from 1, such as 4,3,2", max_channels), read,
                 has_one_for_each_channel<Index>);
}

ValueType intensity_ranges(std::vector<IntensityRange>& member) {
  const auto read = [](std::string_view given) {
    const std::vector<double> numbers = numbers_in(given);
    std::vector<IntensityRange> ranges;
    for (std::size_t i = 0; numbers.size() % 2 == 0 && i < numbers.size(); i += 2)
      ranges.push_back({numbers[i], numbers[i + 1]});
    return ranges;
  };
  const auto is_range = [](const IntensityRange& ends) {
    return ends[0] >= -max_intensity && ends[1] <= max_intensity && ends[0] < ends[1];
  };
  return type_of(member, "LOW,HIGH",
                 "two numbers, the lower first, such as 0,4095; or a pair for each channel, such "
                 "as 0:4095,-30:5",
                 read, [=](const std::vector<IntensityRange>& ranges) {
                   return has_one_for_each_channel(ranges) && std::ranges::all_of(ranges, is_range);
                 });
}

ValueType image_size(std::array<Index, 2>& member, Index most) {
  const auto read = [](std::string_view given) -> std::array<Index, 2> {
    const std::string text = lowercase(given);
    const std::vector<std::string_view> sides = split(text, 'x');
    if (sides.empty() || sides.size() > 2) return {};
    return {parse_integer(sides.front()).value_or(0), parse_integer(sides.back()).value_or(0)};
  };
  return type_of(
      member, "N|HxW",
      fmt::format("a whole number from 1 to {}, or a height and a width such as 96x320", most),
      read, [=](const std::array<Index, 2>& size) {
        return std::min(size[0], size[1]) >= 1 && std::max(size[0], size[1]) <= most;
      });
}

ValueType rotation(Rotation& member) {
  const auto read = [](std::string_view given) -> Rotation {
    const std::string word = lowercase(trim(given));
    if (word == "none" || word == "quarter") return {.quarter_turns = word == "quarter"};
    return {.degrees = word == "any" ? 180 : parse_real(word).value_or(NAN)};
  };
  return type_of(member, "none|quarter|any|DEGREES",
                 "none, quarter, any, or the largest angle from 0 to 180", read,
                 [](const Rotation& turns) { return within(0, 180)(turns.degrees); });
}

ValueType choice(std::string& member, Names names) {
  const std::vector<std::string> known(names.begin(), names.end());
  ValueType type = type_of(
      member, join(known, "|"), "", [](std::string_view given) { return lowercase(trim(given)); },
      [known](const std::string& word) { return std::ranges::count(known, word) > 0; });
  type.choices = known;
  return type;
}

ValueType enumerator(void* member, Names names) {
  const std::vector<std::string> known(names.begin(), names.end());
  return {member,
          join(known, "|"),
          [known](void* target, std::string_view given) {
            const auto position =
                static_cast<int>(std::ranges::find(known, lowercase(trim(given))) - known.begin());
            std::memcpy(target, &position, sizeof position);
            return position < std::ssize(known);
          },
          [known](const void* source) {
            int position = 0;
            std::memcpy(&position, source, sizeof position);
            return known.at(position);
          },
          "",
          known};
}

}  // namespace residua::value
