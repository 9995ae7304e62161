#include "bench/sweep.h"

#include "base/error.h"
#include "base/text.h"
#include "models/catalog.h"
#include "train/options.h"

namespace residua {

bool takes_list(const std::string& flag) {
  return flag == "model" || flag == "batch-size" || flag == "global-batch-size" ||
         flag == "image-size" || flag == "precision";
}

std::vector<SweepPoint> expand_sweep(const RunConfig& common,
                                     const std::map<std::string, std::string>& lists) {
  constexpr Index most_runs = 1000;
  const Index repeats = common.repeat.value_or(1);
  std::vector<SweepPoint> points{{"", common}};
  for (const auto& [flag, list] : lists) {
    const std::vector<std::string_view> values = split(list, ',');
    if (std::ssize(points) * std::ssize(values) * repeats > most_runs)
      fail_usage("--{}: a sweep may have {} runs. Shorten its lists.", flag, most_runs);
    std::vector<SweepPoint> longer;
    for (const std::string_view value : values) {
      RunConfig one;
      option_named(flag, "").parse(one, trim(value), "--" + flag);
      if (one.model) std::ignore = model_named(*one.model);
      for (SweepPoint point : points) {
        point.flags = trim(fmt::format("--{} {} {}", flag, trim(value), point.flags));
        override_config(point.config, one);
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
