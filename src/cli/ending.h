#pragma once

#include <optional>

#include "comm/world.h"

namespace residua::cli {

/// The exit code that `work` returns, or that of its error.
[[nodiscard]] Ending ending_of(const std::function<int()>& work);
void print_error(const std::string& message);

/// Does `work` unless `parsing` has failed. Even bad flags wait for the other ranks, so that they
/// are reported once and nobody is left behind.
[[nodiscard]] int run_with_other_ranks(const Ending& parsing, std::optional<double> stall_timeout,
                                       const std::function<int(World&)>& work);

}  // namespace residua::cli
