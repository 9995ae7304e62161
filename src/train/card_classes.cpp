#include "train/card_classes.h"

#include <set>

#include "config/defaults.h"
#include "data/class_matching.h"
#include "data/classes.h"

namespace residua {
namespace {

/// A run goes on with the classes that it began with, though an earlier release may have counted an
/// empty folder or an unused number among them.
bool keep_earlier_classes(RunSetup& setup, const std::vector<std::string>& earlier) {
  if (earlier.empty() || !setup.data.train || earlier == setup.card.classes) return false;
  const std::set<std::string_view> known(earlier.begin(), earlier.end());
  if (!std::ranges::all_of(setup.data.train->classes,
                           [&](const std::string& name) { return known.contains(name); }))
    return false;
  setup.card.classes = earlier;
  return true;
}

/// Labels that are taken as positions among classes named by other numbers are most likely wrong.
void warn_of_shifted_labels(const RunSetup& setup, const ImageSet& set, const ClassMatch& match) {
  const ModelCard& card = setup.card;
  if (!card.classes_are_named || !match.is_by_position || setup.request.has("first-label")) return;
  const Index first = set.numbering.value().first;
  if (card.classes != numbered_classes(std::ssize(card.classes), 1 - first)) return;
  setup.sink(event::Warning{fmt::format(
      "{}: not all of its labels are classes of the weights, so label "
      "{} is taken for class {}, and so on. Check them, or confirm that with --first-label {}.",
      set.origin, first, card.classes.front(), first)});
}

}  // namespace

void adopt_card_classes(RunSetup& setup, bool new_head, const std::vector<std::string>& earlier) {
  ModelCard& card = setup.card;
  // Images to predict have no labels to match, and such weights need no names from the data.
  if (setup.request.is_for(Command::predict) && card.classes_are_named) return;
  const bool keeps_earlier = keep_earlier_classes(setup, earlier);
  const bool of_weights = !keeps_earlier && setup.weights && !new_head;
  const ClassOwner owner =
      of_weights ? owner_of_classes(setup.request, card, setup.weights->origin())
                 : ClassOwner{setup.request.has("classes") ? "--classes" : "the training split"};
  ClassMatch match{"", card.classes};
  for (ImageSet* set : setup.data.sets()) {
    match = adopt_classes(*set, card.classes, owner);
    if (of_weights) warn_of_shifted_labels(setup, *set, match);
    if (!setup.request.is_for(Command::predict) && (of_weights || match.method != "by name"))
      set->remarks.push_back(fmt::format("labels are matched to {} {}", owner.name, match.method));
  }
  if (!setup.request.is_for(Command::eval | Command::predict) || card.classes_are_named) return;
  if (match.names == numbered_classes(imagenet_classes)) match.names = imagenet_class_names();
  card.classes = std::move(match.names);
}

}  // namespace residua
