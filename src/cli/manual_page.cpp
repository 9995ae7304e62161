#include <fmt/format.h>

#include "base/text.h"
#include "base/version.h"
#include "cli/help.h"

namespace residua::cli {
namespace {

/// Escapes a line of text for roff. A plain "-" would be set as a hyphen, which no shell takes.
std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') || text.starts_with('\'') ? "\\&" : "";
  for (const char letter : text) {
    if (letter == '-' || letter == '\\') escaped += '\\';
    escaped += letter == '\\' ? 'e' : letter;
  }
  return escaped;
}

std::string manual_section(const CommandHelp& command) {
  std::string text = fmt::format(".SS residua {}\n{}.\n", command.name, roff(command.summary));
  if (!command.remark.empty()) text += roff(command.remark) + "\n";
  if (!command.choices.empty())
    text += "It takes one of: " + roff(join(command.choices, ", ")) + ".\n";
  for (const FlagHelp& flag : command.flags) {
    text += fmt::format(".TP\n\\fB{}\\fR{}\n{}\n", roff(join(flag.names, ", ")),
                        flag.placeholder.empty() ? "" : " \\fI" + roff(flag.placeholder) + "\\fR",
                        roff(flag.text));
  }
  return text;
}

}  // namespace

std::string manual_page(const std::vector<CommandHelp>& commands) {
  std::string text = fmt::format(R"(.TH RESIDUA 1 "" "Residua {}"
.nh
.ad l
.SH NAME
residua \- train and benchmark ResNets and other convolutional networks
.SH SYNOPSIS
.B residua
.I command
.RI [ flags ]
.br
.B residua \-\-version
.SH COMMANDS
)",
                                 program_version());
  for (const CommandHelp& command : commands) text += manual_section(command);
  return text + R"(.SH EXIT STATUS
.TP
0
Success.
.TP
1
A failure while running.
.TP
2
A mistake in the flags.
.TP
3
A fault in the data.
.TP
4, 5
The verdict is fail, or inconclusive.
.TP
75
The run was stopped and saved. The same command goes on with it.
.SH SEE ALSO
The manual is in share/doc/residua/docs, under the installation's prefix.
)";
}

}  // namespace residua::cli
