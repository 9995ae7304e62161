// The one rule for what a command may write over. An output may not be one of the command's inputs,
// nor another of its outputs, nor an existing file unless that is empty or is an earlier output of
// the same kind. The option table says which options are inputs and which are outputs.
#pragma once

#include "config/request.h"

namespace residua {

struct OutputPath {
  /// The option that chose the path, with its value.
  Subject chosen_by;
  std::filesystem::path path;
  OutputKind kind;
  /// If this is given, `path` is a folder, and the output is every file in it that matches.
  std::string pattern = {};
};

/// Throws a usage error if the rule is broken. It changes nothing on disk. The lists add what only
/// the caller knows, such as the file that was found in a folder.
void refuse_overwriting(const Request& request,
                        const std::vector<std::filesystem::path>& more_inputs = {},
                        const std::vector<OutputPath>& more_outputs = {});

}  // namespace residua
