#include <cmath>

#include "base/json.h"
#include "report/scores.h"

namespace residua {
namespace {

std::string base64_of(const Bytes& bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t start = 0; start < bytes.size(); start += 3) {
    const std::size_t count = std::min<std::size_t>(bytes.size() - start, 3);
    std::size_t bits = 0;
    for (std::size_t i = 0; i < count; ++i) bits |= std::size_t{bytes[start + i]} << (16 - 8 * i);
    for (std::size_t i = 0; i < 4; ++i)
      text += i <= count ? digits[(bits >> (18 - 6 * i)) % 64] : '=';
  }
  return text;
}

Json per_class_json(const Assessment& assessment) {
  const std::vector<Confusion::Tally> tallies =
      assessment.confusion ? assessment.confusion->per_class() : std::vector<Confusion::Tally>();
  Json entries = Json::array();
  for (std::size_t i = 0; i < assessment.names.size(); ++i) {
    const bool has_top1 = assessment.confusion && tallies[i].images > 0;
    Json entry{{"label", assessment.names[i]},
               {"images", assessment.images_by_class[i]},
               {"top1", has_top1 ? Json(tallies[i].top1()) : Json()}};
    for (const auto& [metric, value] : assessment.by_class[i])
      entry[std::string(info_of(metric).class_name)] = value;
    entries.push_back(std::move(entry));
  }
  return entries;
}

Json matrix_json(const std::optional<Confusion>& confusion) {
  Json matrix;
  if (!confusion || std::ssize(confusion->classes) > Confusion::most_classes_shown) return matrix;
  for (Index label = 0; label < std::ssize(confusion->classes); ++label)
    matrix.push_back(confusion->row(label));
  return matrix;
}

std::vector<double> coordinates_of(const Points& points, int axis) {
  std::vector<double> values;
  for (const std::array<double, 2>& point : points) values.push_back(point[axis]);
  return values;
}

Json curves_json(const Json& label, const Curves& curves) {
  // Four decimals are finer than any chart, and keep the file small.
  const auto rounded = [](const Points& points, int axis) {
    std::vector<double> values = coordinates_of(points, axis);
    for (double& value : values) value = std::round(value * 1e4) / 1e4;
    return values;
  };
  return {{"label", label},
          {"false_positive_rate", rounded(curves.roc, 0)},
          {"true_positive_rate", rounded(curves.roc, 1)},
          {"recall", rounded(curves.precision_recall, 0)},
          {"precision", rounded(curves.precision_recall, 1)}};
}

Json mistake_json(const Assessment& assessment, const Mistake& mistake) {
  const std::string& name = assessment.names[mistake.output];
  Json json{{"sample", mistake.sample}, {"path", null_if_empty(mistake.path)}};
  if (assessment.task == Task::classify) {
    json.update(Json{{"true", assessment.names[std::lround(mistake.truth)]},
                     {"predicted", name},
                     {"probability", mistake.value}});
  } else if (assessment.task == Task::multilabel) {
    json.update(Json{{"label", name},
                     {"true", std::lround(mistake.truth)},
                     {"predicted", predicts_label(mistake.value) ? 1 : 0},
                     {"probability", mistake.value}});
  } else {
    json.update(Json{{"label", name}, {"true", mistake.truth}, {"predicted", mistake.value}});
  }
  json["thumbnail"] = null_if_empty(base64_of(mistake.thumbnail));
  return json;
}

}  // namespace

Json metrics_json(const Metrics& metrics) {
  Json json = Json::object();
  for (const auto& [metric, value] : metrics) json[std::string(info_of(metric).name)] = value;
  return json;
}

Json assessment_fields(const Assessment& assessment) {
  Json json{{"task", name_of(assessment.task)},
            {"metrics", metrics_json(assessment.scores.metrics)},
            {"headline_metric", info_of(assessment.scores.headline).name},
            {"intervals", Json::object()},
            {"groups", or_null(assessment.groups)},
            {"per_class", per_class_json(assessment)},
            {"confusion_matrix", matrix_json(assessment.confusion)},
            {"curves", Json::array()},
            {"scatter", Json::array()},
            {"mistakes", Json::array()}};
  for (const auto& [metric, limits] : assessment.intervals)
    json["intervals"][std::string(info_of(metric).name)] = limits;
  if (!assessment.curves.empty())
    json["curves"].push_back(curves_json(nullptr, assessment.mean_curves));
  for (const auto& [label, curves] : assessment.curves)
    json["curves"].push_back(curves_json(assessment.names[label], curves));
  for (const auto& [target, points] : assessment.scatter) {
    json["scatter"].push_back({{"label", assessment.names[target]},
                               {"true", coordinates_of(points, 0)},
                               {"predicted", coordinates_of(points, 1)}});
  }
  for (const Mistake& mistake : assessment.mistakes)
    json["mistakes"].push_back(mistake_json(assessment, mistake));
  return json;
}

}  // namespace residua
