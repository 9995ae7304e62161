#include "commands/library_options.h"

#include "base/error.h"
#include "config/config_file.h"

namespace residua {
namespace {

Command command_of(LibraryCall call) {
  switch (call) {
    case LibraryCall::train:
      return Command::train;
    case LibraryCall::bench:
      return Command::bench;
    case LibraryCall::evaluate:
      return Command::eval;
    default:
      return Command::predict;
  }
}

[[noreturn]] void refuse_option(LibraryCall call, const Option& option) {
  const Subject subject = for_option(option.name);
  if (option.has(trait::command_line_only))
    fail_usage(subject, "is only for the residua program.", Remedy("Run that, or leave it out."));
  if (call == LibraryCall::predict && takes_option(LibraryCall::load, option))
    fail_usage(subject, "is fixed when the model is loaded.", Remedy("Give it there."));
  if (call == LibraryCall::load && takes_option(LibraryCall::predict, option))
    fail_usage(subject, "belongs to the images.", Remedy("Give it with them."));
  fail_usage(subject, "does not apply to this call.", Remedy("Leave it out."));
}

}  // namespace

bool takes_option(LibraryCall call, const Option& option) {
  if (!option.applies_to(command_of(call)) || option.has(trait::command_line_only)) return false;
  if (call == LibraryCall::train || call == LibraryCall::bench) return true;
  if (option.name == "weights") return false;
  if (call == LibraryCall::load) return !option.has(trait::chooses_images | trait::unsaved);
  return call == LibraryCall::evaluate || option.has(trait::chooses_images);
}

LibraryRequest library_request(LibraryCall call,
                               const std::map<std::string, std::string>& options) {
  const Command command = command_of(call);
  LibraryRequest result{Request(command)};
  Request given(command);
  for (const auto& [name, value] : options) {
    if (name == "config" && is_any_of(command, Command::train | Command::bench)) {
      result.request = read_config_file(value, command);
      if (std::filesystem::is_regular_file(value)) result.request.other_inputs = {value};
      continue;
    }
    const Option& option = option_named(name);
    if (!takes_option(call, option)) refuse_option(call, option);
    if (is_sweep_list(command, option, value)) {
      result.lists[option.name] = value;
    } else {
      given.set(option.name, value);
    }
  }
  for (const Option& option : all_options()) {
    if (result.request.has(option.name) && !takes_option(call, option)) refuse_option(call, option);
  }
  result.request.override_with(given);
  return result;
}

}  // namespace residua
