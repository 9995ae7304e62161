// Both scripts find the command among the words typed so far, and then complete as it says. The
// last command wins, so that "residua launch -np 2 train" completes the flags of train.
#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "cli/help.h"

namespace residua::cli {
namespace {

using Names = std::vector<std::string>;

/// Lists the words that may follow `start`, which is empty or a first word with a blank.
std::string command_words(const std::vector<CommandHelp>& commands, const std::string& start) {
  std::set<std::string> words;
  for (const CommandHelp& command : commands) {
    if (command.name.starts_with(start))
      words.emplace(split(std::string_view(command.name).substr(start.size()), ' ').front());
  }
  return join({words.begin(), words.end()}, " ");
}

/// The two shells agree on this syntax. It sets `command` from the array `typed`, and then
/// `choices` and `flags`. `takes_value` says whether the word before the cursor, `previous`, wants
/// a value.
std::string choosing_code(const std::vector<CommandHelp>& commands) {
  const std::string first_words = command_words(commands, "");
  std::string code = fmt::format(R"(  local command="" word flags="" choices="" takes_value=""
  for word in "${{typed[@]}}"; do
    case "$command" in
      "" | launch) case " {0} " in *" $word "*) command=$word ;; esac ;;
      data) command="data $word" ;;
    esac
  done
  case "$command" in
    "") choices="{0}" flags="--help --version" ;;
    data) choices="{1}" ;;
)",
                                 first_words, command_words(commands, "data "));
  for (const CommandHelp& command : commands) {
    Names flags{"--help"};
    Names with_any_value;
    std::string values;
    for (const FlagHelp& flag : command.flags) {
      flags.insert(flags.end(), flag.names.begin(), flag.names.end());
      if (!flag.choices.empty()) {
        values += fmt::format("        {}) takes_value=yes choices=\"{}\" ;;\n",
                              join(flag.names, " | "), join(flag.choices, " "));
      } else if (!flag.placeholder.empty()) {
        with_any_value.push_back(join(flag.names, " | "));
      }
    }
    if (!with_any_value.empty())
      values +=
          fmt::format("        {}) takes_value=yes choices=\"\" ;;\n", join(with_any_value, " | "));
    code += fmt::format(
        "    \"{}\")\n      flags=\"{}\"\n      choices=\"{}\"\n      case \"$previous\" in\n{}    "
        "  esac\n      ;;\n",
        command.name, join(flags, " "),
        command.name == "launch" ? first_words : join(command.choices, " "), values);
  }
  return code + "  esac\n";
}

}  // namespace

std::string bash_completion(const std::vector<CommandHelp>& commands) {
  return R"script(# Completes residua's commands, flags and choices. Where none fits, bash completes a path.
_residua() {
  local current=$2 previous=$3 typed=("${COMP_WORDS[@]:1:COMP_CWORD-1}")
  # bash makes three words of --flag=value.
  if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi
)script" +
         choosing_code(commands) +
         R"script(  if [[ $current == -* && -z $takes_value ]]; then choices=$flags; fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}
complete -o default -F _residua residua
)script";
}

std::string zsh_completion(const std::vector<CommandHelp>& commands) {
  return R"script(#compdef residua
# Completes residua's commands, flags and choices, and where none fits, a path.
_residua() {
  local previous=${words[CURRENT - 1]} typed=("${(@)words[2,CURRENT-1]}")
  if [[ $PREFIX == --*=* ]]; then
    previous=${PREFIX%%=*}
    compset -P 1 '*='
  fi
)script" +
         choosing_code(commands) +
         R"script(  if [[ $PREFIX == -* && -z $takes_value ]]; then choices=$flags; fi
  compadd -- ${=choices} || _files
}
# The file is either loaded from $fpath, as the function's body, or sourced.
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _residua "$@"; else compdef _residua residua; fi
)script";
}

}  // namespace residua::cli
