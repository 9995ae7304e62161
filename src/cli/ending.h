#pragma once

#include "comm/rank_session.h"

namespace residua::cli {

/// The exit code that `work` returns, or that of its error.
[[nodiscard]] ExitStatus exit_status_of(const std::function<int()>& work);
void print_error(const std::string& message);

/// Does `work` unless `parsing` has failed. Even bad flags wait for the other ranks, so that they
/// are reported once and nobody is left behind.
[[nodiscard]] int run_with_other_ranks(const ExitStatus& parsing, double stall_timeout,
                                       const std::function<int(RankSession&)>& work);

}  // namespace residua::cli
