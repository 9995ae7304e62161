#pragma once

#include <algorithm>

#include "config/request.h"

namespace residua {

/// Holds settings while their defaults are chosen.
struct Resolver {
  explicit Resolver(const Request& asked) : request(asked) {
    for (const Option& option : all_options()) {
      const auto text = request.text(option.name);
      if (!text || (option.has(trait::takes_auto) && text == "auto")) continue;
      option.assign(s, *text);
      given_members.push_back(option.member_in(s));
    }
    const bool loads_only = request.is_for(Command::data_bench | Command::data_preview);
    if (request.is_for(Command::bench) || loads_only) choose(s.length.steps, loads_only ? 100 : 10);
    choose(s.bench.untimed_steps, loads_only ? 10 : 2);
    choose(s.verdict.tolerance, request.is_for(Command::compare) ? 0.05 : 0.1);
    if (request.has("watch")) choose(s.monitor.interval, s.monitor.watch);
    // Only training meets an image again, and a benchmark should not unless it is told to.
    if (!request.is_for(Command::train)) choose(s.loader.ram_cache, 0);
  }

  [[nodiscard]] bool given(const auto& member) const {
    return std::ranges::count(given_members, &member) > 0;
  }

  /// Sets a member of `s`, unless the user gave its option.
  template <class T>
  void choose(T& member, const std::type_identity_t<T>& value) {
    if (!given(member)) member = value;
  }

  const Request& request;
  RunSettings s = table_defaults();
  std::vector<const void*> given_members;
};

}  // namespace residua
