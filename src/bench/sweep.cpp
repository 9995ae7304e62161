#include "bench/sweep.h"

#include "base/error.h"
#include "base/text.h"
#include "config/defaults.h"
#include "models/catalog.h"

namespace residua {

std::vector<SweepPoint> expand_sweep(const Request& common, const SweepLists& lists) {
  constexpr Index max_runs = 1000;
  const Index repeats = settings_of(common).bench.repeat;
  std::vector<SweepPoint> points{{"", common}};
  for (const auto& [flag, list] : lists) {
    const std::vector<std::string_view> values = split(list, ',');
    if (std::ssize(points) * std::ssize(values) * repeats > max_runs)
      fail_usage(for_option(flag), "a sweep may have {} runs.", max_runs,
                 Remedy("Shorten its lists."));
    std::vector<SweepPoint> longer;
    for (const std::string_view value : values) {
      Request one(Command::bench);
      one.set(flag, trim(value));
      if (const auto model = one.text("model")) std::ignore = model_named(*model);
      for (SweepPoint point : points) {
        point.flags = trim(fmt::format("--{} {} {}", flag, trim(value), point.flags));
        point.request.override_with(one);
        longer.push_back(std::move(point));
      }
    }
    points = std::move(longer);
  }
  std::vector<SweepPoint> all;
  for (Index i = 0; i < repeats; ++i) all.insert(all.end(), points.begin(), points.end());
  return all;
}

}  // namespace residua
