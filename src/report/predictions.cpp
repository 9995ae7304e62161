#include "report/predictions.h"

#include "base/json.h"
#include "base/text.h"
#include "report/csv.h"
#include "report/documents.h"

namespace residua {
namespace {

Json prediction_as_json(const PredictOutcome& outcome, const Prediction& prediction) {
  Json entry{{"path", prediction.path}};
  const Task task = outcome.run.task;
  if (task != Task::regression) {
    entry.update(Json{{"label", prediction.label},
                      {"index", prediction.index},
                      {"probability", prediction.probability},
                      {"top", Json::array()}});
  }
  for (const Guess& guess : prediction.top)
    entry["top"].push_back(
        {{"label", guess.label}, {"index", guess.index}, {"probability", guess.probability}});
  for (std::size_t i = 0; i < prediction.values.size(); ++i)
    entry[task == Task::regression ? "values" : "probabilities"][outcome.names[i]] =
        prediction.values[i];
  if (!prediction.logits.empty()) entry["logits"] = prediction.logits;
  return entry;
}

std::string guesses_csv(const std::vector<Prediction>& predictions) {
  std::string text = "path,label,index,probability";
  for (std::size_t rank = 2; !predictions.empty() && rank <= predictions[0].top.size(); ++rank)
    text += fmt::format(",label_{0},index_{0},probability_{0}", rank);
  for (const Prediction& prediction : predictions) {
    text += '\n' + csv_cell(prediction.path);
    for (const Guess& guess : prediction.top)
      text += fmt::format(",{},{},{:.6g}", csv_cell(guess.label), guess.index, guess.probability);
  }
  return text + '\n';
}

}  // namespace

std::string predict_summary(const PredictOutcome& outcome) {
  std::string text;
  for (const Prediction& prediction : outcome.predictions) {
    text += printable(prediction.path);
    for (const Guess& guess : prediction.top)
      text += fmt::format("\t{}\t{:.4f}", printable(guess.label), guess.probability);
    for (std::size_t i = 0; outcome.run.task == Task::regression && i < outcome.names.size(); ++i)
      text += fmt::format("\t{}\t{:.7g}", printable(outcome.names[i]), prediction.values[i]);
    text += '\n';
  }
  return text;
}

std::string predict_json(const PredictOutcome& outcome) {
  Json json = document("predict", outcome.run);
  json["skipped_images"] = outcome.skipped_images;
  Json entries = Json::array();
  for (const Prediction& prediction : outcome.predictions) {
    Json entry = prediction_as_json(outcome, prediction);
    if (!outcome.saliency.empty()) {
      for (const std::filesystem::path& file : outcome.saliency[entries.size()])
        entry["saliency"].push_back(file.string());
    }
    entries.push_back(std::move(entry));
  }
  json["predictions"] = std::move(entries);
  return text_of(json);
}

std::string predict_csv(const PredictOutcome& outcome) {
  if (outcome.run.task == Task::classify) return guesses_csv(outcome.predictions);
  const bool regresses = outcome.run.task == Task::regression;
  std::string text = "path";
  for (const std::string& name : outcome.names)
    text += ',' + csv_cell((regresses ? "predicted_" : "probability_") + name);
  for (const Prediction& prediction : outcome.predictions) {
    text += '\n' + csv_cell(prediction.path);
    for (const double value : prediction.values)
      text += fmt::format(",{:.{}g}", value, regresses ? 12 : 6);
  }
  return text + '\n';
}

}  // namespace residua
