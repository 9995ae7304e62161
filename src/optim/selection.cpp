#include "optim/selection.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace residua {

std::vector<bool> select_variables(const Network& network, std::string_view words,
                                   std::string_view option) {
  // In the order of Variable::Kind.
  constexpr std::array<std::string_view, 4> kinds{"conv", "linear", "bias", "norm"};
  const std::vector<Variable>& variables = network.variables();
  std::vector<bool> selected(variables.size());
  for (const std::string_view given : split(words, ',')) {
    const std::string word(trim(given));
    const std::string folded = lowercase(word);
    if (word.empty() || folded == "none") continue;
    const auto kind = std::ranges::find(kinds, folded) - kinds.begin();
    const bool is_kind = kind < std::ssize(kinds);
    bool matched = is_kind;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const char* name = variables[i].name.c_str();
      const bool matches = is_kind ? variables[i].kind == static_cast<Variable::Kind>(kind)
                                   : fnmatch(word.c_str(), name, 0) == 0 ||
                                         fnmatch((word + ".*").c_str(), name, 0) == 0;
      if (matches) selected[i] = matched = true;
    }
    if (!matched) {
      fail_usage(for_option(option, word), "names nothing in this model.",
                 Remedy("Give conv, linear, bias, norm, or a name such as {}.",
                        layer_of(variables.front())));
    }
  }
  return selected;
}

}  // namespace residua
