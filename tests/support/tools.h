#pragma once

#include "compat/tools.h"
#include "support/helpers.h"

namespace residua::testing {

/// `line` is a tool's name and its arguments, as shell text.
[[nodiscard]] compat::Translation translated(const std::string& line,
                                             compat::ToolContext setting = {});
/// The native command.
[[nodiscard]] std::string native_of(const std::string& line, compat::ToolContext setting = {});
/// The message of its usage error.
[[nodiscard]] std::string refusal_of(const std::string& line, compat::ToolContext setting = {});

/// Each pair is a step, from 0, and its rate. `steps_per_epoch` is for a tool that takes that from
/// the data.
void expect_rates(const std::string& line, Index ranks,
                  const std::vector<std::pair<Index, double>>& rates, Index steps_per_epoch = 0);
[[nodiscard]] Index parameters_of(const std::string& line);

/// Shards as ImageNet's are named, of 24 training and 6 validation images with the labels 1 to 3.
void write_records(const ScratchFolder& scratch, const fs::path& folder);

/// The lines of `text` that match a POSIX extended expression as a whole.
[[nodiscard]] std::vector<std::string> lines_like(const std::string& text,
                                                  const std::string& pattern);

}  // namespace residua::testing
