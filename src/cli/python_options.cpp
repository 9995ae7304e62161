// Writes the option table as Python: a TypedDict of each function's keyword arguments, for type
// checkers, and their help, for docstrings.
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/help.h"
#include "commands/library_options.h"

namespace residua::cli {
namespace {

/// A string in JSON is one in Python too.
std::string python_string(const std::string& text) { return nlohmann::json(text).dump(); }

std::string python_type_of(const Option& option) {
  std::vector<std::string> choices;
  choices.reserve(option.type.choices.size() + 1);
  for (const std::string& choice : option.type.choices) choices.push_back(python_string(choice));
  if (option.has(trait::takes_auto)) choices.emplace_back(R"("auto")");
  std::string literals = fmt::format("Literal[{}]", join(choices, ", "));
  if (!option.type.choices.empty()) return literals;

  std::string form = option.type.placeholder;
  if (form.ends_with("|auto")) form.resize(form.rfind('|'));
  if (form.empty()) return "bool";
  if (form == "N" || form == "X")
    return (form == "N" ? "int" : "float") + (choices.empty() ? "" : " | " + literals);
  if (option.has(trait::input_path) || !option.outputs.empty()) return "str | PathLike[str]";
  if (form == "NAME" || form == "LAYER" || form == "CHIP") return "str";
  if (form == "N|HxW") return "int | str | tuple[int, int]";
  if (form == "NAME|N") return "int | str | Sequence[str]";
  if (form == "KIND,NAME,...") return "str | Sequence[str]";
  if (form == "LOW,HIGH") return "str | Sequence[float] | Sequence[Sequence[float]]";
  return form.find(',') == std::string::npos ? "float | str" : "float | str | Sequence[float]";
}

/// The functions name the images themselves, since those may also be arrays.
bool is_own_parameter(const Option& option) {
  return option.name == "data" || option.name == "val-data";
}

}  // namespace

std::string python_options() {
  std::string text =
      R"("""The keyword arguments, as `residua generate python` writes them from the option table."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict
)";
  std::string help = "\n\nHELP = {\n";
  for (const auto& [call, name] : {std::pair{LibraryCall::train, "TrainOptions"},
                                   {LibraryCall::bench, "BenchOptions"},
                                   {LibraryCall::load, "LoadOptions"},
                                   {LibraryCall::predict, "PredictOptions"},
                                   {LibraryCall::evaluate, "EvaluateOptions"}}) {
    text += fmt::format("\n\nclass {}(TypedDict, total=False):\n", name);
    for (const Option& option : all_options()) {
      if (!takes_option(call, option) || is_own_parameter(option)) continue;
      std::string keyword = option.name;
      std::ranges::replace(keyword, '-', '_');
      const std::string type = python_type_of(option);
      const bool sweeps = call == LibraryCall::bench && option.has(trait::sweepable);
      text += fmt::format("    {}: {}{} | None\n", keyword, type,
                          sweeps ? fmt::format(" | list[{}]", type) : "");
    }
  }
  for (const Option& option : all_options())
    help +=
        fmt::format("    {}: {},\n", python_string(option.name), python_string(option.full_help()));
  return text + help + "}\n";
}

}  // namespace residua::cli
