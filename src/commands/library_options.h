// Which options each function of include/residua/commands.h takes. The Python package's types and
// docstrings are made from the same answers.
#pragma once

#include "bench/sweep.h"

namespace residua {

enum class LibraryCall { train, bench, load, predict, evaluate };

[[nodiscard]] bool takes_option(LibraryCall call, const Option& option);

struct LibraryRequest {
  Request request;
  SweepLists lists = {};
};

/// Checks the options, and for train and bench lays them over the file that "config" names.
[[nodiscard]] LibraryRequest library_request(LibraryCall call,
                                             const std::map<std::string, std::string>& options);

}  // namespace residua
