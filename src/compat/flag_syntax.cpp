// The two ways in which Python programs spell their flags: absl's and argparse's.
#include <algorithm>
#include <deque>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unicode.h"
#include "compat/flags.h"

namespace residua::compat {
namespace {

/// The parts of an argument such as "-name=value" or "--name".
struct Spelling {
  explicit Spelling(const std::string& argument) {
    const std::size_t start = argument.starts_with("--") ? 2 : 1;
    const std::size_t equals = argument.find('=');
    name = argument.substr(start, equals - start);
    if (equals != std::string::npos) value = argument.substr(equals + 1);
  }

  std::string name;
  std::optional<std::string> value;
};

Remedy remedy_for(const Flags& flags, const std::string& name) {
  const auto close = nearest(name, flags.names());
  return close ? Remedy("Did you mean --{}?", *close) : Remedy("--help lists the flags.");
}

[[noreturn]] void refuse_missing_value(const std::string& argument) {
  fail_usage("{}: the value is missing.", argument);
}

Words flagfile_arguments(const std::string& path) {
  const Bytes bytes = read_file(path, Index{1} << 20, ErrorKind::usage);
  Words arguments;
  for (std::string& line : lines_with_text(decode_text(as_text(bytes), path, ErrorKind::usage))) {
    if (line.starts_with('#') || line.starts_with("//")) continue;
    // A line is one argument, so "--model resnet50" can only mean "--model=resnet50".
    const std::size_t gap = line.find_first_of(" \t=");
    if (line.starts_with('-') && gap != std::string::npos && line[gap] != '=') {
      const std::string_view rest = trim(std::string_view(line).substr(gap));
      line = line.substr(0, gap) + "=" +
             std::string(rest.starts_with('=') ? trim(rest.substr(1)) : rest);
    }
    arguments.push_back(std::move(line));
  }
  return arguments;
}

class AbslParser {
 public:
  AbslParser(Flags& flags, const Words& arguments)
      : flags_(flags), remaining_(arguments.begin(), arguments.end()) {}

  void parse() {
    while (!remaining_.empty()) {
      const std::string argument = take();
      if (argument == "--") continue;
      if (argument.size() < 2 || argument[0] != '-') {
        fail_usage("{}: is no flag.", argument,
                   Remedy("A switch takes its value after =, as in --allow_growth=False."));
      }
      parse_flag(argument);
    }
    const Words excused = flags_.list("undefok");
    for (const std::string& name : unknown_) {
      const bool known =
          std::ranges::count(excused, name) > 0 ||
          (name.starts_with("no") && std::ranges::count(excused, name.substr(2)) > 0);
      if (!known) fail_usage("Unknown command line flag '{}'.", name, remedy_for(flags_, name));
      flags_.note_unknown(name, "it is unknown, and named in --undefok.");
    }
  }

 private:
  std::string take() {
    std::string next = std::move(remaining_.front());
    remaining_.pop_front();
    return next;
  }

  void parse_flag(const std::string& argument) {
    auto [name, value] = Spelling(argument);
    Flag* flag = flags_.find(name);
    Flag* negated = name.starts_with("no") ? flags_.find(name.substr(2)) : nullptr;
    if (flag == nullptr && negated != nullptr && negated->takes == Flag::Takes::nothing) {
      if (value)
        fail_usage("{}: takes no value.", argument,
                   Remedy("Write --{}={}.", name.substr(2), *value));
      flags_.set(*negated, "false");
    } else if (flag == nullptr) {
      unknown_.insert(name);
      if (!value && !remaining_.empty() && !remaining_.front().starts_with('-'))
        remaining_.pop_front();
    } else if (flag->takes == Flag::Takes::nothing) {
      flags_.set(*flag, value.value_or("true"));
    } else {
      if (!value && remaining_.empty()) refuse_missing_value(argument);
      if (!value) value = take();
      if (name == "flagfile") {
        if (!value->empty()) expand(*value);
      } else {
        flags_.set(*flag, value);
      }
    }
  }

  void expand(const std::string& path) {
    constexpr int max_files = 100;
    if (++files_ > max_files)
      fail_usage("--flagfile={}: more than {} files were read.", path, max_files,
                 Remedy("Check whether one names itself."));
    const Words arguments = flagfile_arguments(path);
    remaining_.insert(remaining_.begin(), arguments.begin(), arguments.end());
  }

  Flags& flags_;
  std::deque<std::string> remaining_;
  std::set<std::string> unknown_;
  int files_ = 0;
};

bool looks_like_flag(const std::string& argument) {
  return argument.size() > 1 && argument[0] == '-' && !parse_real(argument) &&
         argument.substr(0, argument.find('=')).find(' ') == std::string::npos;
}

/// Finds the flag that `argument` means: by its name, by a unique prefix, or by one letter with the
/// value attached, as in "-b64".
Flag& argparse_flag(Flags& flags, const std::string& argument, Spelling& spelling) {
  if (Flag* exact = flags.find(spelling.name)) return *exact;
  if (Flag* letter = argument[1] == '-' ? nullptr : flags.find(argument.substr(1, 1));
      letter != nullptr && letter->takes == Flag::Takes::value) {
    spelling.value = argument.substr(2);
    return *letter;
  }
  std::set<Flag*> matches;
  Words names;
  for (const std::string& name : flags.names()) {
    if (!spelling.name.empty() && name.starts_with(spelling.name) &&
        matches.insert(flags.find(name)).second)
      names.push_back("--" + name);
  }
  if (matches.size() == 1) return **matches.begin();
  if (!matches.empty())
    fail_usage("{}: could be {}.", argument, join(names, " or "), Remedy("Write more of it."));
  fail_usage("Unknown command line arg: {}.", argument, remedy_for(flags, spelling.name));
}

}  // namespace

void parse_as_absl(Flags& flags, const Words& arguments) {
  flags.honour("help|h|helpfull|helpshort? print-native|print_native? flagfile undefok+");
  flags.note(
      "verbosity|v logtostderr? alsologtostderr? stderrthreshold showprefixforinfo? log_dir "
      "logger_levels",
      "absl's logging is not used.");
  AbslParser(flags, arguments).parse();
  flags.check_refusals();
}

void parse_as_argparse(Flags& flags, const Words& arguments, bool takes_command) {
  using Takes = Flag::Takes;
  flags.honour("help|h? print-native|print_native?");
  auto next = arguments.begin();
  const auto value_follows = [&] { return next != arguments.end() && !looks_like_flag(*next); };
  while (next != arguments.end() && looks_like_flag(*next)) {
    const std::string& argument = *next++;
    if (argument == "--") break;
    Spelling spelling(argument);
    Flag& flag = argparse_flag(flags, argument, spelling);
    std::optional<std::string>& value = spelling.value;
    if (!value && flag.takes == Takes::nothing) value = "true";
    if (!value && value_follows()) {
      value = *next++;
      while (flag.takes == Takes::list && value_follows()) *value += "," + *next++;
    }
    if (!value && flag.takes != Takes::value_or_nothing) refuse_missing_value(argument);
    const bool empty_variable = flag.takes == Takes::value_or_nothing && value == "";
    flags.set(flag, empty_variable ? std::nullopt : std::optional(value.value_or("")));
  }
  flags.command.assign(next, arguments.end());
  if (!takes_command && !flags.command.empty()) {
    fail_usage("Unknown command line arg: {}.", flags.command.front(),
               Remedy("A value follows its flag, and a switch takes none."));
  }
  flags.check_refusals();
}

Words split_as_shell(std::string_view text) {
  Words words;
  bool in_word = false;
  char quote = 0;
  for (const char letter : text) {
    const bool blank = quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0;
    if (!blank && !in_word) words.emplace_back();
    in_word = !blank;
    if (blank) continue;
    if (letter == quote || (quote == 0 && (letter == '"' || letter == '\''))) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) fail_usage("{}: a quote is not closed.", text, Remedy("Add its partner."));
  return words;
}

}  // namespace residua::compat
