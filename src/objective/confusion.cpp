#include "objective/confusion.h"

namespace residua {

std::vector<Index> Confusion::row(Index label) const {
  std::vector<Index> cells(classes.size());
  for (auto cell = counts.lower_bound({label, 0}); cell != counts.lower_bound({label + 1, 0});
       ++cell) {
    cells[cell->first.second] = cell->second;
  }
  return cells;
}

std::vector<Confusion::Tally> Confusion::per_class() const {
  std::vector<Tally> tallies(classes.size());
  for (const auto& [cell, images] : counts) {
    tallies[cell.first].images += images;
    if (cell.first == cell.second) tallies[cell.first].correct = images;
  }
  return tallies;
}

}  // namespace residua
