#include "train/leakage.h"

#include "base/text.h"

namespace residua {

TrainingRecord record_of_training(const RunSetup& setup) {
  TrainingRecord record;
  for (const auto& checksum : setup.identity.contents_of(data_key::training)) {
    if (checksum) record.checksums.push_back(*checksum);
  }
  for (const char* option : {"val-split", "folds", "fold", "split-column", "group-column"}) {
    if (const auto value = setup.request.text(option)) record.division[option] = *value;
  }
  return record;
}

LeakWatch::LeakWatch(RunSetup& setup)
    : setup_(setup),
      seen_(
          std::make_shared<std::vector<std::atomic<bool>>>(setup.card.training.checksums.size())) {
  ImageSet& set = setup.data.validation.value();
  if (seen_->empty() || setup.settings.data.split == "train") return;
  set.read = [read = set.read, seen = seen_,
              checksums = setup.card.training.checksums](Index image) {
    StoredImage stored = read(image);
    const auto found = std::ranges::find(checksums, checksum_of(stored));
    if (found != checksums.end()) (*seen)[found - checksums.begin()] = true;
    return stored;
  };
}

void LeakWatch::report() const {
  if (seen_->empty()) return;
  std::vector<double> seen(seen_->begin(), seen_->end());
  setup_.world->sum(seen);
  const auto found = std::ranges::count_if(seen, [](double ranks) { return ranks > 0; });
  const std::map<std::string, std::string>& division = setup_.card.training.division;
  const ImageSet& set = setup_.data.validation.value();
  // One match may be a blank image, or among many images chance.
  if (found > 1) {
    std::string flags;
    for (const auto& [option, value] : division)
      flags += fmt::format(" --{} {}", option, shell_word(value));
    setup_.sink(event::Warning{fmt::format(
        "the weights were trained on some of these images, so the scores flatter them: {} of {} "
        "sampled training images are among them. {}",
        found, seen.size(),
        flags.empty() ? "Score another split."
                      : "To score the images that the run held out, give" + flags + ".")});
  } else if (const auto column = division.find("group-column");
             column != division.end() && column->second != "none" && set.from_table &&
             !setup_.request.has("group-column") && set.groups.empty()) {
    setup_.sink(
        event::Warning{fmt::format("the run had --group-column {}. Without it the intervals take "
                                   "each image for independent, and may be too narrow.",
                                   shell_word(column->second))});
  }
}

}  // namespace residua
