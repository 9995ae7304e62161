// Scores given outputs for test_metrics.py. It reads a JSON map from standard input, with `task`,
// `names`, the split's size as `images`, and `rows`, each with `outputs`, `label`, `targets` and
// `loss`. It prints eval's keys, with `loss`, and the CSV of the images as `image_rows`.
#include <iostream>

#include "base/json.h"
#include "report/scores.h"

namespace residua {
namespace {

Json scores_of(const Json& input) {
  const auto task = static_cast<Task>(
      std::ranges::find(task_names, input.at("task").get<std::string>()) - task_names.begin());
  ScoreSheet sheet(task, input.at("names"), input.at("images"));
  for (const Json& row : input.at("rows")) {
    std::vector<double> targets;
    for (const Json& target : row.at("targets"))
      targets.push_back(target.is_null() ? std::nan("") : target.get<double>());
    sheet.add(sheet.size(), row.at("outputs").get<std::vector<double>>(),
              {row.at("label"), targets}, row.at("loss"));
  }
  Assessment assessment = assess(sheet);
  add_intervals(assessment, sheet, {});
  ImageSet set{"the probe"};
  set.name = [](Index image) { return std::to_string(image); };
  Json result = assessment_fields(assessment);
  result["loss"] = assessment.scores.loss;
  result["image_rows"] = image_rows_csv(sheet, set);
  return result;
}

}  // namespace
}  // namespace residua

int main() try {
  std::cout << residua::scores_of(residua::Json::parse(std::cin));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
