#include "support/trees.h"

#include "base/text.h"
#include "data/label_checks.h"

namespace residua::testing {

void TreeTest::touch(const std::string& paths) const {
  const std::vector<std::string_view> words = split(paths, ' ');
  for (std::vector<std::string> waiting(words.begin(), words.end()); !waiting.empty();) {
    const std::string path = waiting.back();
    waiting.pop_back();
    const std::size_t open = path.find('{');
    if (open == std::string::npos) {
      scratch.write(path, path);
      continue;
    }
    const std::size_t close = path.find('}');
    for (const std::string_view choice :
         split(std::string_view(path).substr(open + 1, close - open - 1), ','))
      waiting.push_back(path.substr(0, open).append(choice).append(path, close + 1));
  }
}

std::string TreeTest::reading(const fs::path& below, OpenOptions options) {
  warnings.clear();
  options.with_test = true;
  options.layout.notices.warn = [&](const std::string& text) { warnings += text + "\n"; };
  splits = open_splits(scratch.path() / below, options);
  std::vector<std::string> parts;
  for (const auto& [name, split] :
       {std::pair{"train", &splits.train}, {"val", &splits.validation}, {"test", &splits.test}}) {
    if (!*split) continue;
    const ImageSet& set = **split;
    check_one_label_each(set, options.layout.notices);
    parts.emplace_back(name);
    for (Index label = 0; label < std::ssize(set.classes); ++label) {
      if (const Index count = std::ranges::count(set.labels, label); count > 0)
        parts.back() += fmt::format(" {}={}", set.classes[label], count);
    }
  }
  Index left_out = 0;
  for (const LeftOut& entry : splits.left_out) left_out += entry.count;
  if (left_out > 0) parts.push_back(fmt::format("left out {}", left_out));
  return join(parts, "; ");
}

std::string TreeTest::refusal(const fs::path& below, const OpenOptions& options) const {
  return error_from(ErrorKind::data,
                    [&] { std::ignore = open_splits(scratch.path() / below, options); });
}

}  // namespace residua::testing
