#include "objective/score_sheet.h"

#include <algorithm>
#include <cmath>

#include "base/binary.h"
#include "base/error.h"

namespace residua {
namespace {

/// Classes rank by their logits, since two different logits can round to one probability.
void fill_classified_row(ScoreSheet::Row& row, std::span<const double> logits, Index label,
                         bool complete) {
  require(label >= 0 && label < std::ssize(logits), "a scored image's label is one of the classes");
  const Index predicted = std::ranges::max_element(logits) - logits.begin();
  std::vector<double> probabilities(logits.size());
  double total = 0;
  Index place = 0;
  for (Index i = 0; i < std::ssize(logits); ++i) {
    probabilities[i] = std::exp(logits[i] - logits[predicted]);
    total += probabilities[i];
    if (i < label ? logits[i] >= logits[label] : logits[i] > logits[label]) ++place;
  }
  for (double& probability : probabilities) probability /= total;
  row.choice = {label, predicted, place, probabilities[label], probabilities[predicted]};
  if (complete) row.values = std::move(probabilities);
}

void fill_multilabel_row(ScoreSheet::Row& row, std::span<const double> logits,
                         std::span<const double> targets, bool complete) {
  for (Index i = 0; i < std::ssize(logits); ++i) {
    const double probability = 1 / (1 + std::exp(-logits[i]));
    if (!complete && targets[i] == 0 && !predicts_label(probability)) continue;
    row.values.push_back(probability);
    row.targets.push_back(targets[i]);
    if (!complete) row.kept.push_back(i);
  }
}

/// Reads what ScoreSheet::packed() wrote, from the front.
struct PackedRows {
  template <class T>
  T next() {
    require(bytes.size() >= sizeof(T), "a packed score sheet is whole");
    const T value = number_at<T>(bytes);
    bytes.remove_prefix(sizeof(T));
    return value;
  }

  template <class T>
  std::vector<T> next_list() {
    const auto size = next<std::size_t>();
    require(bytes.size() >= size, "a packed score sheet is whole");
    auto list = values_in<std::vector<T>>(bytes.substr(0, size));
    bytes.remove_prefix(size);
    return list;
  }

  std::string_view bytes;
};

}  // namespace

ScoreSheet::ScoreSheet(Task task, std::vector<std::string> names, Index images)
    : task_(task),
      names_(std::move(names)),
      complete_(task == Task::regression || images * std::ssize(names_) <= most_probabilities) {}

void ScoreSheet::add(Index sample, std::span<const double> outputs, Truth truth, double loss) {
  require(outputs.size() == names_.size(), "a scored image has an output for each name");
  require(task_ == Task::classify || truth.targets.size() == outputs.size(),
          "a scored image has a target for each output");
  require(std::ranges::all_of(outputs, [](double output) { return std::isfinite(output); }),
          "a scored image's outputs are finite");
  Row row{sample, loss};
  if (task_ == Task::classify) {
    fill_classified_row(row, outputs, truth.label, complete_);
  } else if (task_ == Task::multilabel) {
    fill_multilabel_row(row, outputs, truth.targets, complete_);
  } else {
    row.values.assign(outputs.begin(), outputs.end());
    row.targets.assign(truth.targets.begin(), truth.targets.end());
  }
  rows_.push_back(std::move(row));
}

std::string ScoreSheet::packed() const {
  std::string bytes;
  for (const Row& row : rows_) {
    bytes += bytes_of(row.sample) + bytes_of(row.loss) + bytes_of(row.choice);
    for (const std::string_view list :
         {bytes_in(row.values), bytes_in(row.targets), bytes_in(row.kept)}) {
      bytes.append(bytes_of(list.size())).append(list);
    }
  }
  return bytes;
}

void ScoreSheet::merge(const std::vector<std::string>& packed) {
  rows_.clear();
  for (const std::string& sheet : packed) {
    for (PackedRows rest{sheet}; !rest.bytes.empty();) {
      // The elements of a braced list are evaluated from left to right.
      rows_.push_back({rest.next<Index>(), rest.next<double>(), rest.next<Choice>(),
                       rest.next_list<double>(), rest.next_list<double>(),
                       rest.next_list<Index>()});
    }
  }
}

std::vector<const ScoreSheet::Row*> ScoreSheet::rows() const {
  std::vector<const Row*> ordered;
  ordered.reserve(rows_.size());
  for (const Row& row : rows_) ordered.push_back(&row);
  std::ranges::sort(ordered, {}, &Row::sample);
  return ordered;
}

}  // namespace residua
