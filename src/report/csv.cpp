#include "report/csv.h"

#include <fmt/ranges.h>

namespace residua {

std::string csv_cell(std::string_view text) {
  const std::size_t start = text.find_first_not_of(' ');
  const bool formula = start != std::string_view::npos && text.find_first_of("=+-@\t\r\n") == start;
  // In some countries spreadsheets split at semicolons, so a formula could begin after one.
  if (!formula && text.find_first_of(",;\"\t\r\n") == std::string_view::npos)
    return std::string(text);
  std::string cell = formula ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string predictions_csv(const std::vector<Prediction>& predictions) {
  std::string text = "path,label,index,probability";
  for (std::size_t rank = 2; !predictions.empty() && rank <= predictions[0].top.size(); ++rank) {
    text += fmt::format(",label_{0},index_{0},probability_{0}", rank);
  }
  for (const Prediction& prediction : predictions) {
    text += '\n' + csv_cell(prediction.path);
    for (const Guess& guess : prediction.top) {
      text += fmt::format(",{},{},{:.6g}", csv_cell(guess.label), guess.index, guess.probability);
    }
  }
  return text + '\n';
}

std::string confusion_csv(const Confusion& confusion) {
  std::string text = "label,images,top1";
  for (const std::string& name : confusion.classes) text += ',' + csv_cell(name);
  Index label = 0;
  for (const Confusion::Tally& tally : confusion.per_class()) {
    text += fmt::format("\n{},{},{},{}", csv_cell(confusion.classes[label]), tally.images,
                        tally.images > 0 ? fmt::format("{:.6g}", tally.top1()) : "",
                        fmt::join(confusion.row(label), ","));
    ++label;
  }
  return text + '\n';
}

}  // namespace residua
