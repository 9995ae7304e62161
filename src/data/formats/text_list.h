#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/index.h"

namespace residua {

/// Many short texts in one block of memory.
struct TextList {
  std::string letters;
  std::vector<Index> ends;

  [[nodiscard]] Index size() const { return std::ssize(ends); }

  [[nodiscard]] std::string_view operator[](Index i) const {
    const Index begin = i == 0 ? 0 : ends[i - 1];
    return std::string_view(letters).substr(begin, ends[i] - begin);
  }

  void push_back(std::string_view text) { ends.push_back(std::ssize(letters.append(text))); }

  void append(const TextList& more) {
    for (const Index end : more.ends) ends.push_back(std::ssize(letters) + end);
    letters += more.letters;
  }

  [[nodiscard]] std::vector<std::string> strings() const {
    std::vector<std::string> all;
    all.reserve(size());
    for (Index i = 0; i < size(); ++i) all.emplace_back((*this)[i]);
    return all;
  }
};

}  // namespace residua
