#include "base/error.h"

#include "base/binary.h"

namespace residua {
namespace {

class DetailedError : public Error {
 public:
  explicit DetailedError(const Problem& details)
      : Error(details.kind, details.message()), problem(std::make_shared<Problem>(details)) {}

  /// It is shared so that copying the exception cannot throw.
  std::shared_ptr<const Problem> problem;
};

std::string spell_option(const std::string& name, const OptionSpellings& spellings) {
  return spellings.contains(name) ? spellings.at(name) : "--" + name;
}

/// A wrong file may hold a megabyte where a name or a value should be.
std::string shortened(const std::string& text) {
  constexpr std::size_t longest = 500;
  return text.size() <= longest ? text : text.substr(0, longest) + "...";
}

}  // namespace

// Formatting a second time, with the format string's "--" replaced by "==", shows where its
// mentions have landed: the two results differ there and nowhere else.
void Wording::assign(fmt::string_view format, fmt::format_args args) {
  std::string marked(format.data(), format.size());
  for (std::size_t at = 0; (at = marked.find("--", at)) != std::string::npos;)
    marked.replace(at, 2, "==");
  marked = fmt::vformat(marked, args);
  const std::string text = fmt::vformat(format, args);
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (at < done || text[at] == marked[at]) continue;
    const std::size_t end =
        std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_", at), text.size());
    parts.insert(parts.end(), {text.substr(done, at - done), text.substr(at + 2, end - at - 2)});
    done = end;
  }
  parts.push_back(text.substr(done));
}

std::string Wording::text(const OptionSpellings& spellings) const {
  std::string joined;
  for (std::size_t i = 0; i < parts.size(); ++i)
    joined += i % 2 == 0 ? parts[i] : spell_option(parts[i], spellings);
  return joined;
}

std::string Problem::message(const OptionSpellings& spellings) const {
  const std::string& file = subject.file;
  const Index line = subject.line;
  const std::string option = shortened(subject.option);
  const std::string value = shortened(subject.value);
  std::string text = file;
  if (line > 0) text += fmt::format("{}line {}", file.empty() ? "" : ", ", line);
  if (!text.empty()) text += ": ";
  // A file names an option without dashes.
  if (!option.empty()) text += file.empty() ? spell_option(option, spellings) : option;
  if (!option.empty()) text += (value.empty() ? "" : " " + value) + ": ";
  text += cause.text(spellings);
  const std::string advice = remedy.text(spellings);
  return advice.empty() ? text : text + " " + advice;
}

void raise_problem(const Problem& problem) { throw DetailedError(problem); }

void Thrower::raise(const Subject& subject, fmt::string_view cause, fmt::format_args args,
                    const Remedy* remedy) const {
  Problem problem{kind, subject, {}, remedy != nullptr ? *remedy : Remedy()};
  problem.cause.assign(cause, args);
  raise_problem(problem);
}

Problem problem_of(const std::exception& error) {
  if (const auto* detailed = dynamic_cast<const DetailedError*>(&error)) return *detailed->problem;
  Problem problem;
  if (const auto* ours = dynamic_cast<const Error*>(&error)) problem.kind = ours->kind();
  problem.cause.parts = {error.what()};
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    problem.cause.parts = {"out of memory."};
    problem.remedy = Remedy("Lower --batch-size, or ask for more memory.");
  }
  return problem;
}

void raise_in_file(const Error& error, const std::string& file, Index line) {
  Problem problem = problem_of(error);
  problem.subject.file = file;
  if (line > 0) problem.subject.line = line;
  raise_problem(problem);
}

void raise_respelled(const Error& error, const OptionSpellings& spellings) {
  throw Error(error.kind(), problem_of(error).message(spellings));
}

std::string pack_result(const std::function<std::string()>& work) try {
  return pack_strings({work()});
} catch (const std::exception& error) {
  const auto [kind, subject, cause, remedy] = problem_of(error);
  return pack_strings({bytes_of(kind), subject.option, subject.value, subject.file,
                       bytes_of(subject.line), pack_strings(cause.parts),
                       pack_strings(remedy.parts)});
}

std::string unpack_result(std::string_view packed) {
  const std::vector<std::string> fields = unpack_strings(packed);
  if (fields.size() == 1) return fields[0];
  Problem problem{static_cast<ErrorKind>(number_at<int>(fields.at(0))),
                  {fields.at(1), fields.at(2), fields.at(3), number_at<Index>(fields.at(4))}};
  problem.cause.parts = unpack_strings(fields.at(5));
  problem.remedy.parts = unpack_strings(fields.at(6));
  raise_problem(problem);
}

}  // namespace residua
